import { setTimeout as pause } from 'node:timers/promises';
import { hasCode, messageOf } from '../../core/errors.js';
import { parseExactly } from '../../core/json.js';
import type { IncomingReply } from '../../core/message.js';
import { MAX_ARGUMENTS } from '../../core/mode.js';
import { randomName } from '../../core/names.js';
import { Backoff } from '../../core/timing.js';
import { BlockingLink } from '../../redis/blocking-link.js';
import type { Connections } from '../../redis/connections.js';
import { BLOCK_MS, together } from '../../redis/link.js';
import { decodeReply, reportUndecodable } from '../../wire/replies.js';
import type { WireReply } from '../../wire/replies.js';
import type { Redis } from '../../redis/link.js';
import { Script } from '../script.js';

const MAX_MOVES = 32;
/** A round's batches stay in Redis until the next, so large ones make for short rounds. */
const ROUND_BYTES = 1024 * 1024;

/** Ends the inbox name of a caller that lists its requests for removal. */
const LISTED = '-listed';

export const listsItsRequests = (inbox: string): boolean => inbox.endsWith(LISTED);

const RECOVER = Script.of('store/replies/recover');

/**
 * The list in which one client's replies arrive. A round of blocking moves is sent ahead, so that no
 * batch waits for a read. Each moves one to a list of taken batches, so a dropped connection loses
 * none; the client discards what it then sees twice.
 */
export class Inbox {
  readonly name = randomName() + LISTED;
  private readonly key: string;
  private reader: { onReply: (reply: IncomingReply) => void; keepMs: number } | undefined;
  private lists = 0;
  private taken: string;
  /** The connection that `taken` belongs to. */
  private socket: Redis['stream'] | undefined;
  /** Lists that a lost connection may have filled, and may go on filling. */
  private givenUp: string[] = [];
  private largestBytes = ROUND_BYTES;

  constructor(private readonly connections: Connections) {
    this.key = connections.keys.inbox(this.name);
    this.taken = connections.keys.takenReplies(this.name, this.lists);
  }

  /** Reads until the connections are closed. No caller waits for longer than `timeoutMs`. */
  open(onReply: (reply: IncomingReply) => void, timeoutMs: number): void {
    if (this.reader) return;
    this.reader = { onReply, keepMs: timeoutMs + (MAX_MOVES + 1) * BLOCK_MS };
    void this.readAlways(this.reader.keepMs);
  }

  private async readAlways(keepMs: number): Promise<void> {
    const link = new BlockingLink(this.connections, this.key);
    const backoff = new Backoff();
    let hasFailed = false;
    while (!this.connections.isClosed) {
      try {
        // At maxmemory Redis refuses the blocking move, so there this is how replies are read.
        if (hasFailed) await link.use((redis) => this.recover(redis, keepMs));
        await link.use((redis) =>
          this.readRound(redis, keepMs, link.blockMs(MAX_MOVES * BLOCK_MS)),
        );
        hasFailed = false;
        // The requests that the last replies set off go out before the next round does.
        await new Promise(setImmediate);
      } catch (error) {
        hasFailed = true;
        const codes = ['UNAVAILABLE', 'CLOSED', 'OUT_OF_MEMORY'] as const;
        if (!codes.some((code) => hasCode(error, code))) {
          this.connections.reporting.log.once('error', `Cannot read replies: ${messageOf(error)}`);
        }
        await pause(backoff.next(), undefined, { ref: false });
      }
    }
  }

  private async readRound(redis: Redis, keepMs: number, roundMs: number): Promise<void> {
    const { key, taken } = this;
    const moveMs = Math.min(roundMs, BLOCK_MS);
    const length = Math.min(
      Math.ceil(ROUND_BYTES / this.largestBytes),
      Math.floor(roundMs / moveMs),
    );
    this.socket ??= redis.stream;
    this.largestBytes /= 2;
    const move = (): Promise<void> => redis.brpoplpush(key, taken, moveMs / 1000).then(this.take);
    // After one has failed, the others may still take batches.
    const [outcomes] = await together(redis, () => [
      Promise.allSettled([
        // An empty batch keeps the list, and so its expiry, in place.
        redis.lpush(taken, '[]'),
        redis.ltrim(taken, 0, 0),
        redis.pexpire(taken, keepMs),
        ...Array.from({ length }, move),
      ]),
    ]);
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  }

  private async recover(redis: Redis, keepMs: number): Promise<void> {
    if (this.socket !== redis.stream) {
      this.socket = redis.stream;
      this.givenUp.push(this.taken);
      this.taken = this.connections.keys.takenReplies(this.name, ++this.lists);
    }
    do {
      const some = this.givenUp.slice(0, MAX_ARGUMENTS);
      const keys = [this.key, this.taken, ...some];
      const batches = await RECOVER.run(redis, keys.length, [...keys, keepMs, MAX_MOVES]);
      this.givenUp = this.givenUp.slice(some.length);
      for (const batch of (batches as Buffer[]).reverse()) this.take(batch.toString());
    } while (this.givenUp.length > 0);
  }

  private readonly take = (batch: string | null): void => {
    if (batch === null) return;
    this.largestBytes = Math.max(this.largestBytes, batch.length);
    let replies: IncomingReply[] = [];
    try {
      replies = (parseExactly(batch) as WireReply[]).map(decodeReply);
    } catch {
      reportUndecodable(this.connections.reporting.log);
    }
    for (const reply of replies) this.reader?.onReply(reply);
  };
}
