import type { Redis } from 'ioredis';
import { RedisMqError } from '../core/errors.js';
import type { Connections } from './connections.js';
import { BLOCK_MS } from './link.js';
import type { Link } from './link.js';

/** Once nothing has come for a while. Some hosts bill each command. */
const IDLE_BLOCK_MS = 30_000;
const IDLE_AFTER_MS = 40_000;
const MIN_BLOCK_MS = 100;

/** A connection for blocking commands on one key's slot. It opens on first use and follows the slot. */
export class BlockingLink {
  private link: Link | undefined;
  private activeAt = performance.now();
  isClosed = false;

  constructor(
    private readonly connections: Connections,
    private readonly key: string,
  ) {}

  async use<T>(commands: (redis: Redis) => Promise<T>, pattern?: string): Promise<T> {
    if (this.isClosed) throw new RedisMqError('CLOSED', 'Reading has stopped.');
    const address = this.connections.topology.addressOf(this.key);
    if (this.link?.address !== address) {
      if (this.link) void this.connections.closeLink(this.link);
      this.link = this.connections.openLink(address, BLOCK_MS);
    }
    return this.link.use(commands, pattern);
  }

  /** Runs a command that gives `null` if nothing comes in `blockMs`, which grows when that is all it gets. */
  async read<T>(
    command: (redis: Redis, blockMs: number) => Promise<T | null>,
    pattern?: string,
  ): Promise<T | null> {
    const isIdle = performance.now() - this.activeAt > IDLE_AFTER_MS;
    let reply;
    try {
      return (reply = await this.use((redis) => {
        const longestMs = isIdle ? IDLE_BLOCK_MS : BLOCK_MS;
        (this.link as Link).blocksMs = longestMs;
        return command(redis, this.blockMs(longestMs));
      }, pattern));
    } finally {
      if (reply !== null) this.activeAt = performance.now();
    }
  }

  /** For how long commands may block in all, which must not hold up a new login. */
  blockMs(longestMs: number): number {
    const freeMs = Math.ceil(this.link?.msUntilRenewal ?? Infinity);
    return Math.min(Math.max(freeMs, MIN_BLOCK_MS), longestMs);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    if (this.link) await this.connections.closeLink(this.link);
  }
}
