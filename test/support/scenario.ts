import { AsyncLocalStorage } from 'node:async_hooks';
import { test } from '@jest/globals';
import { Logger } from '@nestjs/common';
import type { RedisMqMode } from 'nestjs-redis-mq';
import { STORED_MODES } from './constants.js';
import { Harness, loggerInto } from './harness.js';
import type { RedisServerOptions } from './redis-server.js';

// Nest has one logger for the process, and the scenarios of a file run side by side.
const current = new AsyncLocalStorage<Harness>();

class ConcurrentHarness extends Harness {
  readonly logger = loggerInto(() => current.getStore());
}

interface Stage {
  modes?: readonly RedisMqMode[];
  /** `false` for a test that brings its own servers. */
  redis?: RedisServerOptions | false;
  timeoutMs?: number;
}

/** A concurrent test for each mode, each with a Redis of its own that it may break. */
export function scenario(name: string, play: (world: Harness) => Promise<void>, stage: Stage = {}) {
  for (const mode of stage.modes ?? STORED_MODES) {
    const world = new ConcurrentHarness({ mode });
    const run = async () => {
      Logger.overrideLogger(world.logger);
      try {
        if (stage.redis !== false) {
          world.redis = await world.startRedis(stage.redis);
          world.connection = world.redis.connection;
        }
        await play(world);
      } finally {
        await world.end();
      }
    };
    test.concurrent(`${mode}: ${name}`, () => current.run(world, run), stage.timeoutMs ?? 90_000);
  }
}
