import { inspect } from 'node:util';
import { RedisMqAdmin } from 'nestjs-redis-mq';
import type { RedisMqAdminOptions } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import { onRequest } from '../support/app.js';
import { startRedis } from '../support/redis-server.js';
import type { RedisServerOptions } from '../support/redis-server.js';
import { World } from '../support/world.js';

/** Longer than a test may take, so a test that ends did not wait for it. */
export const FOR_EVER = { startTimeoutMs: 600_000 };

export const everything = (value: unknown) => inspect(value, { depth: null, showHidden: true });

export const echo = () => [onRequest('echo', (data) => data)];

export class ConnectingWorld extends World {
  admin(options: RedisMqAdminOptions) {
    const admin = new RedisMqAdmin(options);
    this.defer(() => admin.close());
    return admin;
  }

  async otherRedis(options?: RedisServerOptions) {
    const redis = await startRedis(options);
    this.defer(() => redis.stop());
    return redis;
  }

  async stoppedRedis(options?: RedisServerOptions) {
    const redis = await this.otherRedis(options);
    await redis.shutdown();
    return redis;
  }

  /** Starts a server, a client and an admin at once. */
  async startAll(options: RedisMqAdminOptions) {
    const service = await this.create(echo(), options);
    const client = this.client(options);
    const admin = this.admin({ timeoutMs: FOR_EVER.startTimeoutMs, ...options });
    const starts = [service.app.listen(), client.connect(), admin.stats()];
    return {
      server: service.server,
      client,
      admin,
      /** For each of the three, "started" or its error. */
      outcomes: Promise.all(starts.map((start) => start.then(() => 'started').catch((e) => e))),
      ask: (data: unknown) => lastValueFrom(client.send('echo', data)),
    };
  }
}

export const thrice = <T>(outcome: T) => [outcome, outcome, outcome];
