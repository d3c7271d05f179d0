import { describeError, errorLines, quote } from '../core/errors.js';
import type { ErrorDetails } from '../core/errors.js';
import type { Reporting } from '../core/events.js';
import type { QueueSettings } from '../core/options.js';
import type { Verdict } from '../core/queue.js';
import { describeStall } from '../core/stall.js';
import type { Job, Outcome } from './job.js';

/** The error and its last cause, which is mostly the one that tells. */
function summarise(details: ErrorDetails): string {
  const [first = '', ...causes] = errorLines(details).map((line) => line.slice(0, 240));
  return causes.length > 0 ? `${first}, caused by ${causes.at(-1) ?? ''}` : first;
}

const MAX_PATTERNS_NAMED = 50;

export function describeStart(queues: readonly QueueSettings[], address: string): string {
  const group = queues[0]?.group;
  const names = queues
    .slice(0, MAX_PATTERNS_NAMED)
    .map(({ pattern }) => (pattern.startsWith('{"') ? pattern : quote(pattern)));
  const more = queues.length > names.length ? ` and ${queues.length - names.length} more` : '';
  const who = group ? `Group ${quote(group)}` : 'This server';
  return `${who} consumes ${names.join(', ') || 'no pattern'}${more} from Redis at ${address}.`;
}

/** Turns what happens to one pattern's messages into log lines and events. */
export class Reporter {
  private readonly queue: { pattern: string; group: string };
  private readonly name: string;
  private isStalled = false;

  constructor(
    private readonly reporting: Reporting,
    private readonly settings: QueueSettings,
    private readonly isDurable: boolean,
  ) {
    this.queue = { pattern: settings.pattern, group: settings.group };
    this.name = quote(settings.pattern);
  }

  /** What to say once Redis has accepted the verdict, if anything. */
  forVerdict(job: Job, verdict: Verdict, outcome?: Outcome): (() => void) | undefined {
    const { log, events } = this.reporting;
    const { pattern, group } = this.queue;
    const id =
      verdict.kind === 'dead' ? verdict.id : (job.message as Job['message'] | undefined)?.id;
    if (id === undefined) return undefined;
    if (verdict.kind === 'expired') return () => events.emit('expired', { pattern, group, id });

    const isFailure = outcome?.kind === 'failure';
    if (this.isDurable && verdict.kind !== 'dead' && !isFailure) return undefined;
    const attempt = verdict.kind === 'dead' ? verdict.failures : job.delivery.failures + 1;
    // On demand: formatting a stack costs more than the retry itself.
    const details = (): ErrorDetails =>
      verdict.kind === 'dead'
        ? verdict.error
        : describeError(isFailure ? outcome.error : 'Put off');
    const say = (level: 'warn' | 'error', fate: string): void =>
      log.sample(
        level,
        () => `Message ${quote(id)} of ${this.name} ${fate}. ${summarise(details())}`,
      );

    return () => {
      if (!this.isDurable) {
        say('error', 'is dropped, since Pub/Sub keeps nothing');
      } else if (verdict.kind === 'keep') {
        const { delayMs } = verdict;
        say(
          'warn',
          `failed on attempt ${attempt} of ${this.settings.retry.attempts}, and runs again in ${delayMs} ms`,
        );
        if (events.isHeard('retry'))
          events.emit('retry', { pattern, group, id, attempt, error: details(), delayMs });
      } else {
        say('error', `is now a dead letter of group ${quote(group)}`);
        events.emit('deadLetter', { pattern, group, id, attempt, error: details() });
      }
    };
  }

  reclaimed(count: number): void {
    if (count === 0) return;
    const line = `Recovering messages of ${this.name} from a consumer that died or fell silent.`;
    this.reporting.log.once('warn', line);
    this.reporting.events.emit('reclaim', { ...this.queue, count });
  }

  leaseLost(count: number): void {
    if (count === 0) return;
    const line = `This process lost its hold on messages of ${this.name}; they may run again elsewhere.`;
    this.reporting.log.once('warn', line);
    this.reporting.events.emit('leaseLost', { ...this.queue, count });
  }

  /** Logs a stall's beginning and its end. */
  stalled(forMs: number | undefined): void {
    if (this.isStalled === (forMs !== undefined)) return;
    this.isStalled = !this.isStalled;
    if (forMs === undefined) this.reporting.log.write('log', `${this.name} is no longer stalled.`);
    else this.reporting.log.write('error', describeStall(this.settings.pattern, forMs));
  }

  abandoned(count: number): void {
    const fate = this.isDurable ? 'they will run again' : 'they are lost';
    const line = `${count} messages of ${this.name} were not finished within "gracePeriod"; ${fate}.`;
    this.reporting.log.write('warn', line);
  }

  /** An error from Redis other than an outage, which the connection reports once for all patterns. */
  fault(error: Error): void {
    this.reporting.log.once('error', error.message);
    this.reporting.events.emit('error', error);
  }
}
