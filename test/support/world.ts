import { afterAll, afterEach, beforeAll, beforeEach, describe } from '@jest/globals';
import { Logger } from '@nestjs/common';
import type { RedisMqClientOptions, RedisMqMode } from 'nestjs-redis-mq';
import { Harness, loggerInto } from './harness.js';
import { startRedis } from './redis-server.js';
import type { RedisServerOptions } from './redis-server.js';
import { Recorder } from './wait.js';

/** The harness of tests that run in turn on one Redis, which is emptied before each. */
export class World extends Harness {
  readonly logger = loggerInto(() => this);

  constructor(defaults?: Pick<RedisMqClientOptions, 'mode'>, redisOptions?: RedisServerOptions) {
    super(defaults);
    beforeAll(async () => {
      this.redis = await startRedis(redisOptions);
      this.connection = this.redis.url;
    });
    beforeEach(async () => {
      this.logs = new Recorder();
      this.serverLogs = new Recorder();
      this.clientLogs = new Recorder();
      Logger.overrideLogger(this.logger);
      await this.redis.client.flushall();
    });
    afterEach(() => this.end());
    afterAll(() => this.redis.stop());
  }
}

/** Runs the same tests in each of `modes`. */
export function inModes(modes: readonly RedisMqMode[], define: (world: World) => void) {
  describe.each(modes)('%s', (mode) => define(new World({ mode })));
}
