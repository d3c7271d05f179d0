import { describeError, RedisMqError } from '../core/errors.js';
import { tooLarge } from '../core/message.js';
import type { QueueSettings, RetrySettings } from '../core/options.js';
import type { Note, Verdict } from '../core/queue.js';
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

/** `stopped` is why a message that has started did not finish. */
export function noteOf(job: Job, stopped?: { cause: unknown }): Note | undefined {
  const { finishedBy, rejectedBy, delivery } = job;
  const mayExpire =
    stopped !== undefined && job.message.expiresAt !== undefined && !job.message.reply;
  const error = mayExpire ? describeError(stopped.cause) : delivery.note?.error;
  const isReplay = delivery.note?.isReplay;
  return (
    (finishedBy ?? rejectedBy ?? error ?? isReplay) && { finishedBy, rejectedBy, error, isReplay }
  );
}

/** Back to Redis after it has started. The handler came back, so this message is not what kills processes. */
export function interrupted(
  job: Job,
  cause: unknown,
  delayMs = 0,
  failures = job.delivery.failures,
): Verdict {
  return { kind: 'keep', failures, crashes: 0, delayMs, note: noteOf(job, { cause }) };
}

/** Back to Redis as it came, without using an attempt. */
export function unchanged(job: Job, delayMs = 0, crashes = job.delivery.crashes): Verdict {
  return { kind: 'keep', failures: job.delivery.failures, crashes, delayMs, note: noteOf(job) };
}

function dead(job: Job, error: unknown, failures = job.delivery.failures + 1): Verdict {
  const { finishedBy } = job;
  // An id is user's text, and Redis's JSON parser rejects a lone surrogate.
  const id = ((job.message as Job['message'] | undefined)?.id ?? job.delivery.ref).toWellFormed();
  const note = finishedBy && ({ finishedBy, isReplay: true } as const);
  return { kind: 'dead', id, failures, error: describeError(error), note };
}

/** A TTL skips only what has not started. An event that failed, or may be half done, is kept. */
function afterDeadline(job: Job): Verdict {
  const { failures, crashes, note } = job.delivery;
  if (job.message.reply) return EXPIRED;
  if (note?.error) return dead(job, note.error, Math.max(failures, 1));
  if (failures > 0) {
    return dead(
      job,
      new RedisMqError('TIMEOUT', 'It failed, and its TTL passed before its retry.'),
      failures,
    );
  }
  const reason = 'A process died while it held this message, and then its TTL passed.';
  return crashes > 0 ? dead(job, new RedisMqError('CRASHED', reason)) : EXPIRED;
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
  if (message.reply && !settings.answersRequests) message.reply = undefined;
  if (delivery.note?.isReplay) message.expiresAt = undefined;
  const { expiresAt } = message;
  if (expiresAt !== undefined && (delivery.isExpired || expiresAt <= now()))
    return afterDeadline(job);
  if (delivery.crashes >= FATAL_CRASHES) {
    const reason = `${delivery.crashes} processes died while they held this message, the last with nothing else running.`;
    refusal = new RedisMqError('CRASHED', reason);
  }
  // A caller is waiting, and is told why rather than left to its deadline.
  job.refusal = refusal;
  return refusal && !message.reply ? dead(job, refusal) : undefined;
}

export interface Circumstances {
  retry: RetrySettings;
  isClosing: boolean;
  /** If not, the failure may be another item's. */
  ranAlone: boolean;
  /** From 0 to 1. */
  jitter: number;
}

export function judge(job: Job, outcome: Outcome, circumstances: Circumstances): Verdict {
  if (outcome.kind === 'success') return DONE;
  if (outcome.kind === 'reject') return dead(job, outcome.error);
  const { retry, isClosing, ranAlone, jitter } = circumstances;
  if (outcome.kind === 'later') return interrupted(job, outcome.cause, outcome.delayMs);
  // What the handler needs may already have been shut down.
  if (isClosing) return interrupted(job, outcome.error);
  const failures = job.delivery.failures + 1;
  if (failures < retry.attempts) {
    return interrupted(job, outcome.error, retryDelayMs(retry, failures, jitter), failures);
  }
  if (ranAlone || outcome.isOfAll) return dead(job, outcome.error);
  return interrupted(job, outcome.error, retryDelayMs(retry, 1, jitter));
}
