import { describeError, RedisMqError } from '../core/errors.js';
import { tooLarge } from '../core/message.js';
import type { QueueSettings, RetrySettings } from '../core/options.js';
import type { Verdict } from '../core/queue.js';
import type { Job, Outcome } from './job.js';

/** From this many crashes on, a message runs only when no other such message does. */
export const SUSPECT_CRASHES = 2;
/** From this many, it runs with nothing beside it, so the next crash is its own. */
export const ALONE_CRASHES = 3;
const FATAL_CRASHES = 4;

/** How long to wait before looking again whether another copy of a message is still running. */
const COPY_WAIT_MS = 200;

/** `maxMessageBytes` is for the payload and headers; this allows for our envelope around them. */
const ENVELOPE_BYTES = 512;

export const DONE: Verdict = { kind: 'done' };
const EXPIRED: Verdict = { kind: 'expired' };

/** Back to Redis as it came, without using an attempt. */
export function unchanged({ delivery }: Job, delayMs = 0): Verdict {
  return { kind: 'keep', failures: delivery.failures, crashes: delivery.crashes, delayMs };
}

function dead(job: Job, error: unknown): Verdict {
  const id = (job.message as Job['message'] | undefined)?.id ?? job.delivery.ref;
  // An id is user's text, and Redis's JSON parser rejects a lone surrogate.
  const failures = job.delivery.failures + 1;
  return { kind: 'dead', id: id.toWellFormed(), failures, error: describeError(error) };
}

/** Doubles with each failure, and varies by a quarter so that retries do not come in waves. */
export function retryDelayMs(retry: RetrySettings, failures: number, random: number): number {
  const base = Math.min(retry.initialMs * 2 ** Math.min(failures - 1, 60), retry.maxMs);
  return Math.min(Math.round(base * (0.75 + random / 2)), retry.maxMs);
}

/** Decodes the job. Returns a verdict if it must not run. `now` gives Redis's clock. */
export function screen(job: Job, settings: QueueSettings, now: () => number): Verdict | undefined {
  const { delivery } = job;
  if (delivery.copy === 'finished') return DONE;
  // Behind another job of its line, the running copy is likely that one, and done by now.
  if (delivery.copy === 'running') return unchanged(job, job.isFollower ? 0 : COPY_WAIT_MS);
  const isOversized = delivery.bytes > settings.maxMessageBytes + ENVELOPE_BYTES;
  let refusal = isOversized ? tooLarge(delivery.bytes, settings.maxMessageBytes) : undefined;
  try {
    job.message = delivery.decode(!isOversized);
  } catch (error) {
    return dead(job, refusal ?? error);
  }
  const { message } = job;
  if (message.expiresAt !== undefined && message.expiresAt <= now()) return EXPIRED;
  if (message.reply && !settings.answersRequests) message.reply = undefined;
  if (delivery.crashes >= FATAL_CRASHES) {
    const reason = `${delivery.crashes} processes died while they held this message, the last with nothing else running.`;
    refusal = new RedisMqError('CRASHED', reason);
  }
  // A caller is waiting, and is told why rather than left to its deadline.
  job.refusal = refusal;
  return refusal && !message.reply ? dead(job, refusal) : undefined;
}

export function judge(
  job: Job,
  outcome: Outcome,
  retry: RetrySettings,
  isClosing: boolean,
): Verdict {
  if (outcome.kind === 'success') return DONE;
  if (outcome.kind === 'reject') return dead(job, outcome.error);
  // The handler came back, so this message is not what kills processes.
  const keep = (failures: number, delayMs: number): Verdict => ({
    kind: 'keep',
    failures,
    crashes: 0,
    delayMs,
  });
  if (outcome.kind === 'later') return keep(job.delivery.failures, outcome.delayMs);
  // What the handler needs may already have been shut down.
  if (isClosing) return keep(job.delivery.failures, 0);
  const failures = job.delivery.failures + 1;
  if (failures >= retry.attempts) return dead(job, outcome.error);
  return keep(failures, retryDelayMs(retry, failures, Math.random()));
}
