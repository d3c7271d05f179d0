import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, RedisMqError } from '../core/errors.js';
import { Events } from '../core/events.js';
import { Log } from '../core/log.js';
import type { CommonSettings } from '../core/settings.js';
import { Backoff, ignore, withTimeout } from '../core/timing.js';
import { Connections } from '../redis/connections.js';
import type { Redis } from '../redis/link.js';
import type { GroupSpec } from './protocol.js';
import type { Script } from './script.js';

/** What a script acts on. `group` is null for the pattern as a whole. */
export interface Target {
  pattern: string;
  group: string | null;
}

/** The admin's way to Redis: it connects on first use, and gives every step a deadline. */
export class AdminStore {
  readonly connections: Connections;

  constructor(
    private readonly settings: CommonSettings,
    private readonly timeoutMs: number,
  ) {
    // Every failure reaches a caller, so there is nothing to log.
    const log = new Log({ log: ignore, warn: ignore, error: ignore });
    // Whatever its own mode, the admin works on stored queues.
    const ofStore = { ...settings, modes: ['streams'] as const };
    this.connections = new Connections(ofStore, { log, events: new Events(log) });
  }

  /** Runs a step that is safe to repeat, and repeats it through a failover or a moving slot. */
  async step<T>(work: (endsAt: number) => Promise<T>): Promise<T> {
    const endsAt = performance.now() + this.timeoutMs;
    const backoff = new Backoff();
    this.refuseIfClosed();
    if (!this.connections.hasConnected) await this.connect();
    for (;;) {
      try {
        return await this.within(endsAt, work(endsAt));
      } catch (error) {
        this.refuseIfClosed();
        const pauseMs = backoff.next();
        if (!hasCode(error, 'UNAVAILABLE') || performance.now() + pauseMs >= endsAt) throw error;
        await sleep(pauseMs);
      }
    }
  }

  /** Runs commands on the node that holds `key`. */
  command<T>(key: string, commands: (redis: Redis) => Promise<T>, pattern?: string): Promise<T> {
    return this.step(async (endsAt) => {
      const link = this.connections.linkFor(key);
      // Waited for apart, so that nothing is sent once its caller has been told of a timeout.
      if (!link.isReady) await this.within(endsAt, link.ready());
      return link.use(commands, pattern);
    });
  }

  /** Runs a script that takes a GroupSpec, a request as JSON, and then `more`. */
  run(script: Script, target: Target, request: object, more: string[] = []): Promise<unknown> {
    const { pattern, group } = target;
    const { keys } = this.connections;
    const queue = keys.queue(pattern);
    // The names of helper keys are known only once Redis has been reached.
    const runScript = (redis: Redis): Promise<unknown> => {
      // No group has an empty name, so the pattern as a whole finds nothing under this base.
      const groupBase = keys.groupBase(pattern, group ?? '');
      const spec: GroupSpec = {
        name: group ?? undefined,
        groupBase,
        channel: keys.notices(pattern),
        presencePrefix: keys.presence(''),
      };
      const values = [queue, keys.base(pattern), JSON.stringify(spec), JSON.stringify(request)];
      return script.run(redis, 2, values.concat(more));
    };
    return this.command(queue, runScript, pattern);
  }

  /** Like {@link run}, for a script that answers in JSON. */
  async ask<T>(...args: Parameters<AdminStore['run']>): Promise<T> {
    return JSON.parse(String(await this.run(...args))) as T;
  }

  private connect(): Promise<void> {
    const { connections, timeoutMs } = this;
    const { startTimeoutMs } = this.settings;
    // The doctor must get through to a Cluster that is down.
    const attempt = (): Promise<void> => connections.connect('an answer');
    return startTimeoutMs === 0
      ? connections.startWait.once(attempt, timeoutMs)
      : connections.startWait.repeat(attempt, Math.min(startTimeoutMs, timeoutMs));
  }

  private refuseIfClosed(): void {
    if (this.connections.isClosed) throw new RedisMqError('CLOSED', 'The admin is closed.');
  }

  private within<T>(endsAt: number, work: Promise<T>): Promise<T> {
    return withTimeout(endsAt - performance.now(), work, () => {
      const { obstacle } = this.connections;
      throw new RedisMqError(
        'TIMEOUT',
        `Redis did not answer within ${this.timeoutMs} ms. A change that was asked for may still ` +
          `be made: look at the stats before you repeat it.${obstacle ? ` ${obstacle.message}` : ''}`,
      );
    });
  }
}
