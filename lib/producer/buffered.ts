import { quote, RedisMqError } from '../core/errors.js';
import type { Outgoing } from '../core/message.js';
import type { Need } from '../core/needs.js';

/** Learns, once, what became of a message. */
export interface ResultListener {
  stored(id: string): void;
  failed(error: Error): void;
}

/** A message that Redis has not yet confirmed. */
export interface Buffered {
  readonly pattern: string;
  readonly message: Outgoing;
  readonly needs: readonly Need[] | undefined;
  readonly deadline: number;
  /** Unset once it has been told. An entry that loses its listener before it is sent is never sent. */
  listener: ResultListener | undefined;
  isSent: boolean;
}

export interface BufferOwner {
  /** Why a message is late, given what its own calls last ran into. */
  causeOfDelay(obstacle: Error | undefined): Error | undefined;
  /** The entry no longer takes up memory. */
  release(entry: Buffered): void;
}

export function tell(entry: Buffered, result: string | Error): void {
  const { listener } = entry;
  entry.listener = undefined;
  if (typeof result === 'string') listener?.stored(result);
  else listener?.failed(result);
}

/** Resolves once the entry's listener has been told. */
export function whenTold(entry: Buffered): Promise<void> {
  const { listener } = entry;
  return new Promise((resolve) => {
    entry.listener = {
      stored: (id) => {
        listener?.stored(id);
        resolve();
      },
      failed: (error) => {
        listener?.failed(error);
        resolve();
      },
    };
  });
}

/** Gives the errors of messages that are late for one cause. Alike ones share one, since thousands may be. */
export function lateErrors(cause: Error | undefined): (entry: Buffered) => RedisMqError {
  let last: { entry: Buffered; error: RedisMqError } | undefined;
  return (entry) => {
    const { pattern, isSent } = entry;
    if (last?.entry.pattern === pattern && last.entry.isSent === isSent) return last.error;
    const fate = isSent
      ? 'was sent but not confirmed in time, so it may be stored; with setId() it is safe to send again'
      : 'could not be sent in time, and will not be sent later';
    const error = new RedisMqError(
      isSent ? 'UNCONFIRMED' : 'TIMEOUT',
      `A message for ${quote(pattern)} ${fate}. ${cause?.message ?? 'Redis did not answer.'}`,
      cause,
    );
    last = { entry, error };
    return error;
  };
}
