import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { aofOf, tearScript } from '../support/aof.js';
import { settled, type Shard } from './deployment.js';
import type { Fault, Lane } from './history.js';
import type { FaultKind } from './process-faults.js';
import type { WriteLog } from './write-log.js';

/** A lane, and the shard that has it. */
export interface RedisTarget {
  lane: Lane;
  shard: Shard;
  log: WriteLog;
  /** The record of this fault, for one that turns out other than planned. */
  fault: Fault;
}

export interface RedisFault extends FaultKind<RedisTarget> {
  /** It leaves the shard's other lanes alone. */
  hitsOneLane?: true;
  /** It needs servers with clocks of their own. */
  stepsClock?: true;
}

const MAX_STEP_MS = 120_000;

const clockStep = (name: string, sign: number): RedisFault => ({
  ...{ name, stepsClock: true, movesTime: true },
  // It is never undone, so whatever waits for the old time goes on waiting.
  cause: async ({ shard }, between) => shard.primary.stepClock(sign * between(60_000, MAX_STEP_MS)),
});

/** What can happen to any primary. */
export const REDIS_FAULTS: RedisFault[] = [
  {
    name: 'SIGKILL',
    mayRepeat: true,
    cause: ({ shard: { primary } }) => primary.kill().then(() => primary.start()),
  },
  { name: 'restart', mayRepeat: true, cause: ({ shard }) => shard.primary.restart() },
  {
    name: 'freeze',
    mayRepeat: true,
    async cause({ shard: { primary } }, between) {
      primary.freeze();
      await sleep(between(500, 5000));
      primary.thaw();
    },
  },
  { name: 'SCRIPT FLUSH', cause: ({ shard }) => shard.primary.client.script('FLUSH') },
  {
    name: 'out of memory',
    refusesWrites: true,
    async cause({ shard: { primary } }, between) {
      await primary.client.config('SET', 'maxmemory', '1');
      await sleep(between(200, 1500));
      await primary.client.config('SET', 'maxmemory', '0');
    },
  },
  {
    ...{ name: 'restart from an old snapshot', mayRepeat: true, forgets: true },
    async cause({ shard, log }, between) {
      await log.markBefore(shard, 'SAVE');
      const snapshot = fs.readFileSync(`${shard.primary.dir}/dump.rdb`);
      await sleep(between(300, 2500));
      await shard.primary.rewind(snapshot);
    },
  },
  {
    ...{ name: 'torn AOF, and a second restart', mayRepeat: true, forgets: true, tears: true },
    async cause({ shard, log }, between) {
      const { primary } = shard;
      // The cut must fall after the mark that the fault began with.
      const from = fs.statSync(aofOf(primary)).size;
      await sleep(300);
      await primary.kill();
      log.keepCutOff(tearScript(primary, from, between(0, 1)));
      await primary.start();
      await settled(shard);
      await sleep(between(300, 1500));
      await primary.kill();
      await primary.start();
      await settled(shard);
      // Every later restart would replay the half script again, and be blamed on something else.
      await log.rewrite(shard);
    },
  },
  clockStep('clock steps forward', 1),
  clockStep('clock steps back', -1),
];
