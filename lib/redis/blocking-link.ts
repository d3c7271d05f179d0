import type { Redis } from 'ioredis';
import { RedisMqError } from '../core/errors.js';
import type { Connections } from './connections.js';
import type { Link } from './link.js';

/** How long one command blocks. A read that has an end lets a silent network drop be noticed. */
export const BLOCK_MS = 4000;
const MIN_BLOCK_MS = 100;

/** A connection for blocking commands on one key's slot. It opens on first use and follows the slot. */
export class BlockingLink {
  private link: Link | undefined;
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

  /** For how long `count` commands in a row may block in all, which must not hold up a new login. */
  blockMs(count: number = 1): number {
    const freeMs = Math.ceil(this.link?.msUntilRenewal ?? Infinity);
    return Math.min(Math.max(freeMs, MIN_BLOCK_MS), count * BLOCK_MS);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    if (this.link) await this.connections.closeLink(this.link);
  }
}
