import type { Redis } from 'ioredis';

const LOOKS = 8;

/**
 * Drops the connection when Redis owes an answer and has sent nothing for `limitMs`, beyond the time
 * that a command may block. ioredis's `socketTimeout` would set and clear a timer for each round trip,
 * and take this process's own stall for Redis's silence. Returns a function that ends the watch.
 */
export function dropWhenSilent(redis: Redis, limitMs: number, blocksMs: () => number): () => void {
  let bytesRead: number | undefined;
  let silentLooks = 0;
  const timer = setInterval(() => {
    const before = bytesRead;
    bytesRead = redis.commandQueue.length > 0 ? redis.stream.bytesRead : undefined;
    silentLooks = bytesRead !== undefined && bytesRead === before ? silentLooks + 1 : 0;
    if (((silentLooks - LOOKS) * limitMs) / LOOKS < blocksMs()) return;
    bytesRead = undefined;
    redis.stream.destroy(new Error(`Redis sent nothing for ${limitMs + blocksMs()} ms`));
  }, limitMs / LOOKS).unref();
  return () => clearInterval(timer);
}
