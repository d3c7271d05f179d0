import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { settled, type Deployment } from './deployment.js';
import type { Seat } from './fleet.js';
import type { Effects, Fault } from './history.js';
import { clock } from './ledger.mjs';
import { LANES, WHEEL } from './plan.mjs';
import { PROCESS_FAULTS, type Between } from './process-faults.js';
import { REDIS_FAULTS, type RedisFault } from './redis-faults.js';
import type { WriteLog } from './write-log.js';

/** Of all faults, this share hits Redis. Any more, and one would be near every duplicate. */
const REDIS_SHARE = 0.15;
/** A short run may go up to this share, in order to have each kind once. */
const MAX_REDIS_SHARE = 0.6;

export interface StormOptions {
  seed: number;
  faults: number;
  seconds: number;
  stepsClocks: boolean;
}

/**
 * Causes faults at even intervals. They overlap, but each process, and Redis, suffers one at a time.
 * The seed fixes their kinds, targets and lengths; how they fall among the messages is up to the
 * scheduler.
 */
export async function storm(
  redis: Deployment,
  log: WriteLog,
  seats: Seat[],
  options: StormOptions,
) {
  const faults: Fault[] = [];
  const rolls = await fc.sample(fc.noBias(fc.nat(999_999)), {
    seed: options.seed,
    numRuns: options.faults * 3,
  });
  const roll = () => rolls.pop()! / 1_000_000;
  const pick = <Item>(items: Item[]) => items[Math.floor(roll() * items.length)]!;
  const lengths = (): Between => {
    const length = roll();
    return (least, most) => least + length * (most - least);
  };

  function begin(name: string, kind: Effects, where: Partial<Fault>): Fault {
    const { mayRepeat, forgets, tears, delaysAcks, refusesWrites, movesTime } = kind;
    const effects = { mayRepeat, forgets, tears, delaysAcks, refusesWrites, movesTime };
    faults.push({ name, ...effects, ...where, start: clock(), end: Infinity });
    return faults.at(-1)!;
  }

  function processFault() {
    const kinds = PROCESS_FAULTS.flatMap((each) => Array<typeof each>(each.weight).fill(each));
    const [seat, kind, between] = [pick(seats), pick(kinds), lengths()];
    const strike = async () => {
      const name = `${seat.group ? 'consumer' : 'producer'}: ${kind.name}`;
      const fault = begin(name, kind, { process: seat.life.number });
      await kind.cause(seat, between);
      fault.end = clock();
      if (seat.life.endedAt !== Infinity) await seat.start();
    };
    return { target: seat as object, strike };
  }

  const redisKinds = [...REDIS_FAULTS, ...redis.faults].filter(
    ({ stepsClock }) => options.stepsClocks || !stepsClock,
  );
  // Dealt like cards, so that no kind is left out by chance.
  const deck: RedisFault[] = [];

  function redisFault() {
    if (deck.length === 0) deck.push(...redisKinds);
    const kind = deck.splice(deck.indexOf(pick(deck)), 1)[0]!;
    const [lane, between] = [pick(WHEEL), lengths()];
    const strike = async () => {
      const shards = await Promise.all(LANES.map((each) => redis.shardOf(each)));
      const shard = shards[lane.index]!;
      const hit = kind.hitsOneLane ? [lane] : LANES.filter(({ index }) => shards[index] === shard);
      const fault = begin(`Redis: ${kind.name}`, kind, {
        lanes: hit.map(({ pattern }) => pattern),
      });
      await log.mark(shard);
      await kind.cause({ lane, shard, log, fault }, between);
      // A migration has also written to a second shard.
      await Promise.all(redis.shards.map(settled));
      fault.end = clock();
      await log.rewriteIfLong(shard);
      await settled(shard);
    };
    return { target: redis, strike };
  }

  const onRedis = Math.floor(
    Math.min(
      options.faults * MAX_REDIS_SHARE,
      Math.max(options.faults * REDIS_SHARE, redisKinds.length),
    ),
  );
  const spread = (count: number, make: typeof processFault) =>
    Array.from({ length: count }, (_, place) => ({
      ...make(),
      dueMs: ((place + 0.5) * options.seconds * 1000) / count,
    }));
  const strikes = [
    ...spread(onRedis, redisFault),
    ...spread(options.faults - onRedis, processFault),
  ];

  const startedAt = clock();
  const errors: unknown[] = [];
  async function torment(victim: object): Promise<void> {
    for (const { dueMs, strike } of strikes.filter(({ target }) => target === victim)) {
      await sleep(Math.max(0, startedAt + dueMs - clock()));
      if (errors.length > 0) return;
      await strike().catch((error: unknown) => errors.push(error));
    }
  }
  await Promise.all([redis, ...seats].map(torment));
  if (errors.length === 0) return faults;
  const unfinished = faults.filter(({ end }) => end === Infinity).map(({ name }) => name);
  throw new AggregateError(errors, `A fault could not be carried out: ${unfinished.join(', ')}`);
}
