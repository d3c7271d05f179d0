import { describeError, RedisMqError } from '../core/errors.js';
import { tooLarge } from '../core/message.js';
import type { Note, Verdict } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import type { Job, Now } from './job.js';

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
  const ranAlone = stopped ? undefined : delivery.note?.ranAlone;
  if ((finishedBy ?? rejectedBy ?? error ?? isReplay ?? ranAlone) === undefined) return undefined;
  return { finishedBy, rejectedBy, error, isReplay, ranAlone };
}

/** Back to Redis as it came, without using an attempt. */
export function unchanged(job: Job, delayMs = 0): Verdict {
  const { failures, crashes } = job.delivery;
  return { kind: 'keep', failures, crashes, delayMs, note: noteOf(job) };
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

export function failed(job: Job, error: unknown, failures = job.delivery.failures + 1): Verdict {
  const { finishedBy } = job;
  // An id is user's text, and Redis's JSON parser rejects a lone surrogate.
  const id = job.id.toWellFormed();
  const note = finishedBy && ({ finishedBy, isReplay: true } as const);
  return { kind: 'failed', id, failures, error: describeError(error), note };
}

/** A TTL skips only what has not started. An event that failed, or may be half done, is kept. */
export function afterDeadline(job: Job): Verdict {
  const { failures, crashes, note } = job.delivery;
  if (job.message.reply) return EXPIRED;
  if (note?.error) return failed(job, note.error, Math.max(failures, 1));
  if (failures > 0) {
    return failed(
      job,
      new RedisMqError('TIMEOUT', 'It failed, and its TTL passed before its retry.'),
      failures,
    );
  }
  const reason = 'A process died while it held this message, and then its TTL passed.';
  return crashes > 0 ? failed(job, new RedisMqError('CRASHED', reason)) : EXPIRED;
}

/** Gives the job its message. Returns a verdict if it has none, or it is too late. */
export function decode(job: Job, settings: QueueSettings, now: Now): Verdict | undefined {
  const { delivery } = job;
  const isOversized = delivery.bytes > settings.maxMessageBytes + ENVELOPE_BYTES;
  if (isOversized) job.refusal = tooLarge(delivery.bytes, settings.maxMessageBytes);
  try {
    job.message = delivery.decode(!isOversized);
  } catch (error) {
    return failed(job, job.refusal ?? error);
  }
  const { message } = job;
  if (message.reply && !settings.answersRequests) message.reply = undefined;
  if (delivery.note?.isReplay) message.expiresAt = undefined;
  return message.expiresAt !== undefined && message.expiresAt <= now(message.expiresAt)
    ? afterDeadline(job)
    : undefined;
}
