import { hasCode, messageOf } from '../core/errors.js';
import type { Log } from '../core/log.js';
import type { OutgoingReply } from '../core/message.js';
import type { Origin } from '../core/queue.js';
import { retryWhileUnavailable } from '../core/timing.js';
import type { Now } from './job.js';

/** Keeps each command, and each read by the caller, small. */
const MAX_BATCH_BYTES = 512 * 1024;

/** This many leave before the end of the tick, so that their caller works while more are made. */
const EARLY_REPLIES = 64;

interface OpenBatch {
  replies: OutgoingReply[];
  bytes: number;
  written: Promise<undefined>;
  follow(delivery: Promise<undefined>): void;
}

/** Writes the replies of one tick in bulk, and keeps trying for as long as their callers wait. */
export class ReplyWriter {
  private readonly open = new Map<string, OpenBatch>();

  constructor(
    private readonly origin: Origin,
    private readonly now: Now,
    private readonly log: Log,
  ) {}

  /** Never rejects: a request is not run again because its caller cannot be reached. */
  write(reply: OutgoingReply): Promise<undefined> {
    const { to } = reply.address;
    const batch = this.open.get(to) ?? this.openBatch(to);
    batch.bytes += reply.packet.length;
    if (batch.replies.push(reply) === EARLY_REPLIES || batch.bytes > MAX_BATCH_BYTES)
      this.flush(to);
    return batch.written;
  }

  private openBatch(to: string): OpenBatch {
    const { promise: written, resolve: follow } = Promise.withResolvers<undefined>();
    const batch = { replies: [], bytes: 0, written, follow };
    this.open.set(to, batch);
    process.nextTick(() => this.flush(to));
    return batch;
  }

  private flush(to: string): void {
    const batch = this.open.get(to);
    this.open.delete(to);
    batch?.follow(this.deliver(batch.replies));
  }

  private async deliver(replies: readonly OutgoingReply[]): Promise<undefined> {
    try {
      await retryWhileUnavailable(
        () => this.origin.reply(replies),
        () => replies.some(({ expiresAt }) => expiresAt > this.now(expiresAt)),
      );
    } catch (error) {
      if (hasCode(error, 'CLOSED') || hasCode(error, 'UNAVAILABLE')) return;
      this.log.once('error', `Cannot reply to a request: ${messageOf(error)}`);
    }
  }
}
