import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisMqMode } from 'nestjs-redis-mq';
import { Sandbox } from '../support/sandbox.js';
import { deploy, directly, type DEPLOYMENTS } from './deployment.js';
import { drainAll, emitOnEveryKey } from './ending.js';
import { readEmits } from './evidence.js';
import { Seat, type Fleet } from './fleet.js';
import { judge, total, type Result } from './judge.js';
import { startNetwork } from './network.js';
import { MODES, rateLimitFor } from './plan.mjs';
import { storm, type StormOptions } from './storm.js';
import { connectionTo, importPackage } from './transport.mjs';
import { WriteLog } from './write-log.js';

/** The consumers' groups, then the producers. */
const SEATS = ['a', 'a', 'a', 'b', 'b', undefined, undefined];
/** Producers are down, or refused, for part of the time. */
const RATE_MARGIN = 1.15;

export interface ChaosOptions extends StormOptions {
  deployment: keyof typeof DEPLOYMENTS;
  /** The folder of the package under test. */
  build: string;
  /** A folder that gets a copy of the evidence. */
  keep?: string | undefined;
  messages: number;
  ackEarly: boolean;
}

export async function runChaos(options: ChaosOptions): Promise<Result> {
  const { seed, ackEarly, build } = options;
  const { RedisMqAdmin, RedisMqClient } = await importPackage(build);
  const redis = await deploy(options.deployment, options.stepsClocks);
  const sandbox = new Sandbox();
  const log = new WriteLog(redis.shards, sandbox.dir);
  const producers = SEATS.filter((group) => !group).length;
  const perSecond = (options.messages * RATE_MARGIN) / options.seconds;
  const setup = { seed, ackEarly, build, perSecond, producers };
  const fleet: Fleet = { folder: sandbox.dir, setup, lives: [], surprises: [] };
  const { lives, surprises } = fleet;
  const seats: Seat[] = [];
  const connection = connectionTo(redis.address(directly));
  const admin = new RedisMqAdmin({ connection });
  const clients = (MODES as RedisMqMode[]).map((mode) => new RedisMqClient({ connection, mode }));
  try {
    for (const group of SEATS) seats.push(new Seat(await startNetwork(redis), group, fleet));
    const consumers = seats.filter(({ group }) => group);
    const emitters = seats.filter(({ group }) => !group);
    // Both groups have to exist before the first message, or it could be trimmed for the other.
    for (const some of [consumers, emitters]) await Promise.all(some.map((seat) => seat.start()));

    const faults = await storm(redis, log, seats, options);
    while (total(readEmits(lives), 'confirmed') < options.messages && !surprises[0]) {
      await sleep(3000);
    }
    await Promise.all(emitters.map((seat) => seat.stop('SIGTERM')));
    await emitOnEveryKey(fleet, ({ mode }) => clients[MODES.indexOf(mode)]!);
    await drainAll(redis, admin, fleet);
    await Promise.all(consumers.map((seat) => seat.stop('SIGTERM')));

    const rules = { seed, faults, rateLimit: rateLimitFor(perSecond) };
    const verdict = await judge(admin, lives, await log.forgotten(), rules);
    if (options.keep) fs.cpSync(sandbox.dir, options.keep, { recursive: true });
    return { ...verdict, faults, surprises, redisVersion: redis.shards[0]!.primary.version };
  } finally {
    await Promise.all([admin, ...clients].map((user) => user.close()));
    for (const { child, network } of seats) {
      await Promise.all([child?.end(), ...network.proxies.map((proxy) => proxy.close())]);
    }
    await Promise.all([redis.stop(), sandbox.remove()]);
  }
}
