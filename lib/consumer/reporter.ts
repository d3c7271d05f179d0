import { errorLines, quote } from '../core/errors.js';
import type { ErrorDetails } from '../core/errors.js';
import type { Reporting } from '../core/events.js';
import type { Log } from '../core/log.js';
import type { Verdict } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { describeStall } from '../core/stall.js';
import type { Job } from './job.js';

const MAX_PATTERNS_NAMED = 50;

/** The error and its last cause, which is mostly the one that tells. */
function summarise(details: ErrorDetails): string {
  const [first = '', ...causes] = errorLines(details).map((line) => line.slice(0, 240));
  return causes.length > 0 ? `${first}, caused by ${causes.at(-1) ?? ''}` : first;
}

/** `error` is asked only if the line is written: formatting a stack costs more than a retry. */
export function logMessage(
  log: Log,
  level: 'warn' | 'error',
  { pattern, id, error }: { pattern: string; id: string; error: () => ErrorDetails },
  fate: string,
): void {
  log.sample(
    level,
    () => `Message ${quote(id)} of ${quote(pattern)} ${fate}. ${summarise(error())}`,
  );
}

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
    { pattern, group }: QueueSettings,
  ) {
    this.queue = { pattern, group };
    this.name = quote(pattern);
  }

  onVerdict(job: Job, verdict: Verdict): void {
    if (verdict.kind !== 'expired') return;
    const { pattern, group } = this.queue;
    job.afterSettling(() => this.reporting.events.emit('expired', { pattern, group, id: job.id }));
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
    else this.reporting.log.write('error', describeStall(this.queue.pattern, forMs));
  }

  abandoned(count: number, fate: string): void {
    if (count === 0) return;
    const line = `${count} messages of ${this.name} were not finished within "gracePeriod"; ${fate}.`;
    this.reporting.log.write('warn', line);
  }

  /** An error from Redis other than an outage, which the connection reports once for all patterns. */
  fault(error: Error): void {
    this.reporting.log.once('error', error.message);
    this.reporting.events.emit('error', error);
  }
}
