import { hasCode } from '../core/errors.js';
import type { Connections } from '../redis/connections.js';
import type { Link, Redis } from '../redis/link.js';

/** After an outage every lease looks expired. Live peers get this long to reconnect and renew. */
const GRACE_MS = 3000;
/** While Redis keeps one call waiting for so long, peers may not get their renewals through either. */
const SLOW_MS = 2000;

/** One unbroken connection to a queue's node. */
export interface Session {
  link: Link;
  generation: number;
  failures: number;
}

/**
 * A queue's way to its node. After any break, Redis may have forgotten what this consumer holds, and
 * may even have given those ids to other messages. So the queue is in doubt until an upkeep has looked.
 */
export class Contact {
  /** The session in which the last upkeep began and ended. */
  verified: Session | undefined;
  /** When it was last in doubt, other than at the start. */
  brokenAt = -Infinity;
  /** When an answer last came late. */
  slowAt = -Infinity;
  private failures = 0;

  constructor(
    private readonly connections: Connections,
    private readonly key: string,
    private readonly pattern: string,
  ) {}

  get link(): Link {
    return this.connections.linkFor(this.key);
  }

  get isInDoubt(): boolean {
    return !this.isIn(this.verified);
  }

  /** Whether peers have had the time to come back too. */
  get hasSettled(): boolean {
    return performance.now() >= Math.max(this.link.readySince, this.brokenAt) + GRACE_MS;
  }

  isIn(session: Session | undefined): boolean {
    const { link } = this;
    return (
      session?.link === link &&
      session.generation === link.generation &&
      session.failures === this.failures &&
      link.isReady
    );
  }

  /** Waits for a connection, and gives the session that a check would then verify. */
  async resume(): Promise<Session> {
    const { link } = this;
    await link.ready();
    if (this.verified) this.brokenAt = performance.now();
    return { link, generation: link.generation, failures: this.failures };
  }

  use<T>(commands: (redis: Redis) => Promise<T>): Promise<T> {
    return this.follow(this.link.use(commands, this.pattern));
  }

  /** Takes note of how a call fares that has just been made. */
  follow<T>(call: Promise<T>): Promise<T> {
    const slowFrom = performance.now() + SLOW_MS;
    const onReply = (reply: T): T => {
      if (performance.now() > slowFrom) this.slowAt = performance.now();
      return reply;
    };
    return call.then(onReply, (error: unknown) => {
      if (hasCode(error, 'UNAVAILABLE')) this.failures++;
      throw error;
    });
  }
}
