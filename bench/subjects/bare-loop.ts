import { Redis } from 'ioredis';
import type { Message } from '../message.js';
import type { Setup } from '../scenario.js';
import { nothingPending, type Producer, type Subject } from './subject.js';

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
    const { host, port, queue, requests } = setup;
    const redis = new Redis({ host, port, enableAutoPipelining: true });
    if (requests) return requester(redis, setup);
    return {
      call: (message) => redis.xadd(queue, '*', 'data', JSON.stringify(message)),
      close: () => redis.quit(),
    };
  },

  async consumer({ host, port, queue, requests }, onMessage) {
    const reader = new Redis({ host, port, replyMapping: 'legacy' });
    const writer = reader.duplicate();
    if (!(await reader.exists(queue))) await reader.xgroup('CREATE', queue, GROUP, 0, 'MKSTREAM');
    await writer.ping();
    let closed = false;

    function read(): Promise<ReadReply> {
      const options = ['COUNT', BATCH_SIZE, 'BLOCK', 0] as const;
      const reply = reader.xreadgroup('GROUP', GROUP, 'bare', ...options, 'STREAMS', queue, '>');
      return reply as Promise<ReadReply>;
    }

    async function consume(): Promise<void> {
      for (let next = read(); ;) {
        const entries = (await next)?.[0]?.[1] ?? [];
        next = read();
        const replies = entries.map(([, [, payload]]) => onMessage(JSON.parse(payload) as Message));
        if (requests) void writer.lpush(inboxOf(queue), JSON.stringify(replies));
        void writer.xack(queue, GROUP, ...entries.map(([id]) => id));
      }
    }

    return {
      async start() {
        consume().catch((error: unknown) => {
          if (!closed) throw error;
        });
      },
      isSettled: (redis) => nothingPending(redis, [queue], [GROUP]),
      async close() {
        closed = true;
        reader.disconnect();
        await writer.quit();
      },
    };
  },
};
