import { Redis } from 'ioredis';
import type { Message } from '../message.js';
import { patternsOf, type Setup } from '../scenario.js';
import { nothingPending, type Producer, queueFor, type Subject } from './subject.js';

type ReadReply = [stream: string, entries: [id: string, fields: [string, string]][]][] | null;

const GROUP = 'bench';
const BATCH_SIZE = 1000;

const inboxOf = (queue: string): string => `${queue}:replies`;

/** Stores each request, and pops its reply from a list. A reply is its request's number. */
function requester(redis: Redis, { host, port, queue }: Setup): Producer {
  const reader = new Redis({ host, port });
  const waiting = new Map<number, (reply: number) => void>();
  async function readReplies(): Promise<void> {
    for (;;) {
      const [, batch] = (await reader.brpop(inboxOf(queue), 0))!;
      for (const seq of JSON.parse(batch) as number[]) {
        waiting.get(seq)!(seq);
        waiting.delete(seq);
      }
    }
  }
  // It ends by being disconnected. Any other failure shows as calls that time out.
  readReplies().catch(() => {});
  return {
    call: (message) =>
      new Promise((resolve, reject) => {
        waiting.set(message.seq, resolve);
        redis.xadd(queue, '*', 'data', JSON.stringify(message)).catch(reject);
      }),
    close: () => (reader.disconnect(), redis.quit()),
  };
}

/** The limit: what ioredis can do with no Nest, no leases and no handling of faults. */
export const bareLoop: Subject = {
  async producer(setup) {
    const { host, port, requests } = setup;
    const streams = patternsOf(setup);
    const redis = new Redis({ host, port, enableAutoPipelining: true });
    if (requests) return requester(redis, setup);
    return {
      call: (message) =>
        redis.xadd(queueFor(streams, message), '*', 'data', JSON.stringify(message)),
      close: () => redis.quit(),
    };
  },

  async consumer(setup, onMessage) {
    const { host, port, requests } = setup;
    const streams = patternsOf(setup);
    const from = ['STREAMS', ...streams, ...streams.map(() => '>')];
    const reader = new Redis({ host, port, replyMapping: 'legacy' });
    const writer = reader.duplicate();
    for (const key of streams) {
      if (!(await reader.exists(key))) await reader.xgroup('CREATE', key, GROUP, 0, 'MKSTREAM');
    }
    await writer.ping();
    let closed = false;

    function read(): Promise<ReadReply> {
      const options = ['COUNT', BATCH_SIZE, 'BLOCK', 0] as const;
      const reply = reader.call('xreadgroup', 'GROUP', GROUP, 'bare', ...options, ...from);
      return reply as Promise<ReadReply>;
    }

    async function consume(): Promise<void> {
      for (let next = read(); ;) {
        const found = (await next) ?? [];
        next = read();
        for (const [key, entries] of found) {
          const replies = entries.map(([, [, text]]) => onMessage(JSON.parse(text) as Message));
          if (requests) void writer.lpush(inboxOf(key), JSON.stringify(replies));
          void writer.xack(key, GROUP, ...entries.map(([id]) => id));
        }
      }
    }

    return {
      async start() {
        consume().catch((error: unknown) => {
          if (!closed) throw error;
        });
      },
      isSettled: (redis) => nothingPending(redis, streams, [GROUP]),
      async close() {
        closed = true;
        reader.disconnect();
        await writer.quit();
      },
    };
  },
};
