import { setTimeout as pause } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { hasCode, messageOf } from '../core/errors.js';
import type { IncomingReply, OutgoingReply } from '../core/message.js';
import { randomName } from '../core/names.js';
import { Backoff } from '../core/timing.js';
import { BLOCK_MS, BlockingLink } from './blocking-link.js';
import type { Connections } from './connections.js';
import { together } from './link.js';
import { decodeReply, encodeReply } from './replies.js';
import type { WireReply } from './replies.js';
import { Script } from './script.js';

const MAX_BATCHES_PER_READ = 64;
/** Each reply sets the inbox's expiry anew, so one whose deadline is near must not cut off the others. */
const MIN_INBOX_LIFE_MS = 60_000;

const REPLY_WHEN_FULL = new Script('redis/lua/reply-when-full');

/** Stores replies that all go to one caller. */
export async function deliverToInbox(
  connections: Connections,
  replies: readonly OutgoingReply[],
  from: string,
): Promise<void> {
  const inbox = connections.keys.inbox(replies[0]?.address.to ?? '');
  const batch = `[${replies.map((reply) => encodeReply(reply, from)).join()}]`;
  const expiresAt = replies.reduce((last, reply) => Math.max(last, reply.expiresAt), 0);
  const keepMs = Math.ceil(Math.max(expiresAt - connections.now(), MIN_INBOX_LIFE_MS));
  const link = connections.linkFor(inbox);
  try {
    await link.use((redis) =>
      together(redis, () => [redis.rpush(inbox, batch), redis.pexpire(inbox, keepMs)]),
    );
  } catch (error) {
    if (!hasCode(error, 'OUT_OF_MEMORY')) throw error;
    await link.use((redis) => REPLY_WHEN_FULL.run(redis, 1, [inbox, batch, keepMs]));
  }
}

/**
 * The list in which one client's replies arrive. A batch is removed only after it was read, so a
 * dropped connection loses none; the client discards what it then sees twice.
 */
export class Inbox {
  readonly name = randomName();
  private isOpen = false;

  constructor(private readonly connections: Connections) {}

  /** Reads until the connections are closed. */
  open(onReply: (reply: IncomingReply) => void): void {
    if (this.isOpen) return;
    this.isOpen = true;
    void this.readAlways(onReply);
  }

  private async readAlways(onReply: (reply: IncomingReply) => void): Promise<void> {
    const key = this.connections.keys.inbox(this.name);
    const link = new BlockingLink(this.connections, key);
    const backoff = new Backoff();
    let seen = 0;
    while (!this.connections.isClosed) {
      try {
        const batches = await link
          .use((redis) => read(redis, key, seen))
          .catch(async (error: unknown) => {
            if (!hasCode(error, 'OUT_OF_MEMORY')) throw error;
            // At maxmemory Redis refuses the blocking move, so this polls.
            await pause(backoff.next(), undefined, { ref: false });
            return link.use((redis) => redis.lrange(key, 0, MAX_BATCHES_PER_READ));
          });
        seen = batches.length;
        for (const batch of batches) {
          for (const reply of this.parse(batch)) onReply(reply);
        }
        // The requests that these replies set off go out before the next read does.
        await new Promise(setImmediate);
      } catch (error) {
        seen = 0;
        if (!hasCode(error, 'UNAVAILABLE') && !hasCode(error, 'CLOSED')) {
          this.connections.reporting.log.once('error', `Cannot read replies: ${messageOf(error)}`);
        }
        await pause(backoff.next(), undefined, { ref: false });
      }
    }
  }

  private parse(batch: string): IncomingReply[] {
    try {
      return (JSON.parse(batch) as WireReply[]).map(decodeReply);
    } catch {
      this.connections.reporting.log.once('warn', 'Skipped replies that cannot be decoded.');
      return [];
    }
  }
}

/** Moving the last element to the front of the same list blocks without removing anything. */
async function read(redis: Redis, key: string, seen: number): Promise<string[]> {
  const [, newest, older] = await together(redis, () => [
    seen > 0 && redis.ltrim(key, seen, -1),
    redis.brpoplpush(key, key, BLOCK_MS / 1000),
    redis.lrange(key, 1, MAX_BATCHES_PER_READ),
  ]);
  return newest === null ? [] : [...older, newest];
}
