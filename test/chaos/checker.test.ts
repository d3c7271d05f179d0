import { expect, test } from '@jest/globals';
import { check } from './checker.js';
import type { Effects, Fault, History, Run } from './history.js';
import { LANES, laneNamed } from './plan.mjs';

const run = (id: number, process: number, start: number, rest: Partial<Run> = {}): Run => ({
  ...{ id, process, start, end: start + 10, attempt: 1, outcome: 'success' },
  ...rest,
});

/** With no process, it hits all of Redis. */
const fault = (
  name: string,
  process: number | undefined,
  start: number,
  rest: Partial<Fault> = { mayRepeat: true },
): Fault => ({
  ...{ name, process, start, end: start + 1 },
  ...(process === undefined && { lanes: LANES.map(({ pattern }) => pattern) }),
  ...rest,
});

const onRedis = (start: number, rest: Partial<Fault>) => fault('Redis', undefined, start, rest);
const FAILOVER: Effects = { mayRepeat: true, forgets: true, movesTime: true };
const CLOCK_STEP: Effects = { movesTime: true };
const MIGRATION: Effects = { delaysAcks: true, movesTime: true };

const findings = (pattern: string, history: Partial<History>) =>
  check({
    ...{ lane: laneNamed(pattern)!, seed: 10, runs: [], faults: [], workingSeconds: [] },
    ...{
      confirmed: new Set(),
      refused: new Set(),
      forgotten: new Set(),
      torn: new Set(),
      copied: new Set(),
    },
    ...{ emittedAt: new Map(), deadLetters: new Map(), ...history },
  });

const broken = (pattern: string, history: Partial<History>) =>
  findings(pattern, history).violations.map(({ rule }) => rule);

type Case = [string, Partial<History>, string[]];

const failed = { outcome: 'failure' } as const;
const twice = [run(0, 1, 10_000), run(0, 2, 20_000)];
const DUPLICATE = ['duplicate without a fault'];

test.each<Case>([
  ['a confirmed message never ran', { confirmed: new Set([0]) }, ['lost']],
  ['a message only failed', { confirmed: new Set([0]), runs: [run(0, 1, 0, failed)] }, ['lost']],
  [
    'a refused message ran',
    { refused: new Set([0]), runs: [run(0, 1, 0)] },
    ['ran although its emit was refused'],
  ],
  [
    'a message with attempts left is dead',
    { deadLetters: new Map([[0, '']]), runs: [run(0, 1, 0, failed)] },
    ['dead letter without cause'],
  ],
  [
    'a retry follows a failure',
    { runs: [run(0, 1, 0, failed), run(0, 2, 50, { attempt: 2 })] },
    [],
  ],
  ['an attempt is repeated', { runs: [run(0, 1, 0, failed), run(0, 2, 50)] }, DUPLICATE],
  [
    'a duplicate follows a kill of its consumer',
    { runs: twice, faults: [fault('SIGKILL', 1, 10_020)] },
    [],
  ],
  [
    'a duplicate follows a kill of another',
    { runs: twice, faults: [fault('SIGKILL', 3, 10_020)] },
    DUPLICATE,
  ],
  [
    'a duplicate follows a much later kill',
    { runs: twice, faults: [fault('SIGKILL', 1, 15_000)] },
    DUPLICATE,
  ],
  [
    'a duplicate follows a much earlier outage',
    { runs: twice, faults: [fault('restart', undefined, 5000)] },
    DUPLICATE,
  ],
  [
    'a duplicate follows a SIGTERM',
    { runs: twice, faults: [fault('SIGTERM', 1, 10_005, {})] },
    DUPLICATE,
  ],
])('delivery: %s', (_, history, rules) => {
  expect(broken('streams.plain', history)).toEqual(rules);
});

const kill = [fault('SIGKILL', 1, 40)];

test.each<Case>([
  [
    'a key replays in order after a kill',
    { runs: [run(0, 1, 0), run(1, 1, 20), run(0, 2, 50), run(1, 2, 70)], faults: kill },
    [],
  ],
  [
    'two messages swap',
    { runs: [run(1, 1, 0), run(0, 1, 20)] },
    ['out of order', 'overtook an unfinished message'],
  ],
  [
    'two messages swap at a kill',
    { runs: [run(1, 1, 0), run(0, 2, 50)], faults: kill },
    ['overtook an unfinished message'],
  ],
  [
    'a message passes a retry',
    { runs: [run(0, 1, 0, failed), run(1, 1, 20)] },
    ['overtook an unfinished message'],
  ],
  [
    "two producers' messages overlap",
    { runs: [run(0, 1, 0), run(1e9, 2, 5)] },
    ['overlapped another of its key'],
  ],
])('order: %s', (_, history, rules) => {
  expect(broken('list.ordered', history)).toEqual(rules);
});

const missing = { confirmed: new Set([0]), emittedAt: new Map([[0, 100]]) };
const forgotten = new Set([0]);

test('a message whose write Redis lost is counted, and is no violation', () => {
  const history = { ...missing, forgotten, faults: [onRedis(100, FAILOVER)] };
  expect(findings('streams.plain', history)).toMatchObject({ lostByRedis: 1, violations: [] });
});

const thrice = [...twice, run(0, 2, 30_000)];
const torn = [onRedis(10_000, { ...FAILOVER, tears: true })];
const openMigration = onRedis(10_000, { ...MIGRATION, end: 18_000 });

test.each<Case>([
  ['a loss that the logs do not show', { ...missing, faults: [onRedis(100, FAILOVER)] }, ['lost']],
  [
    'a loss with no fault that forgets',
    { ...missing, forgotten, faults: [fault('restart', undefined, 100)] },
    ['lost'],
  ],
  [
    'a loss after the failover',
    { ...missing, forgotten, faults: [onRedis(50, FAILOVER)] },
    ['lost'],
  ],
  [
    'a torn AOF copies a message that has just been emitted',
    { runs: thrice.slice(1), faults: torn, emittedAt: new Map([[thrice[0]!.id, 10_000]]) },
    [],
  ],
  ['but no other', { runs: thrice.slice(1), faults: torn }, ['duplicate without a fault']],
  ['a torn AOF leaves a second copy', { runs: thrice, faults: torn }, []],
  ['a torn AOF leaves no third', { runs: [...thrice, run(0, 2, 40_000)], faults: torn }, DUPLICATE],
  [
    'a failover leaves no second copy',
    { runs: thrice, faults: [onRedis(10_000, FAILOVER)] },
    DUPLICATE,
  ],
  ['a duplicate at a failover', { runs: twice, faults: [onRedis(10_000, FAILOVER)] }, []],
  [
    "a duplicate at another shard's failover",
    { runs: twice, faults: [onRedis(10_000, { ...FAILOVER, lanes: ['list.plain'] })] },
    DUPLICATE,
  ],
  [
    'a duplicate at a clock step',
    { runs: twice, faults: [onRedis(10_000, CLOCK_STEP)] },
    DUPLICATE,
  ],
  ['a duplicate at an open migration', { runs: twice, faults: [openMigration] }, DUPLICATE],
  [
    'a kill while a migration holds up the ACK',
    { runs: twice, faults: [openMigration, fault('SIGKILL', 1, 17_000)] },
    [],
  ],
])('faults of Redis: %s', (_, history, rules) => {
  expect(broken('streams.plain', history)).toEqual(rules);
});

const failover = [onRedis(30, FAILOVER)];
const passedRetry = { runs: [run(0, 1, 0, failed), run(1, 1, 9000)], faults: failover };
const standstill = { runs: [run(0, 1, 0), run(1, 2, 60_000)], emittedAt: new Map([[1, 20]]) };
const skipped = {
  runs: [run(0, 1, 0), run(1, 1, 20), run(0, 2, 9000), run(2, 2, 9020)],
  faults: failover,
};

const lateAtTear = {
  runs: [run(1, 1, 9000), run(0, 1, 9020)],
  emittedAt: new Map([[0, 100]]),
  faults: [onRedis(100, { mayRepeat: true, tears: true })],
};
const OVERTAKEN = ['out of order', 'overtook an unfinished message'];
const inLateBatch = (calledAt: number) => ({
  runs: [run(0, 1, 3000, { calledAt }), run(0, 2, 9000)],
  faults: failover,
});

test.each<Case>([
  ['a torn emit comes back late', { ...lateAtTear, torn: new Set([0]) }, []],
  [
    'a torn script left a copy',
    { ...lateAtTear, emittedAt: new Map(), runs: twice, copied: new Set([0]) },
    [],
  ],
  ['a torn script left no copy', { ...lateAtTear, emittedAt: new Map(), runs: twice }, DUPLICATE],
  [
    'a torn emit never runs',
    { ...lateAtTear, runs: [], confirmed: new Set([0]), torn: new Set([0]) },
    [],
  ],
  ['a whole emit never runs', { ...lateAtTear, runs: [], confirmed: new Set([0]) }, ['lost']],
  ['a whole emit runs late', lateAtTear, OVERTAKEN],
  ['a slow batch from before a failover repeats', inLateBatch(50), []],
  ['a slow batch from long after one repeats', inLateBatch(2900), DUPLICATE],
  ['a key goes on without a retry that Redis lost', { ...passedRetry, forgotten }, []],
  [
    'a key goes on without a retry that Redis kept',
    passedRetry,
    ['overtook an unfinished message'],
  ],
  ['a replay skips what Redis lost', { ...skipped, forgotten: new Set([1]) }, []],
  ['a replay skips what Redis kept', skipped, ['out of order']],
  [
    'a lost message hides no overtaking',
    {
      runs: [run(0, 1, 0, failed), run(1, 1, 20), run(2, 1, 40)],
      ...{ forgotten: new Set([1]), faults: failover },
    },
    Array(2).fill('overtook an unfinished message'),
  ],
  [
    'two overlap at a clock step and a migration',
    {
      runs: [run(0, 1, 0), run(1e9, 2, 5)],
      faults: [onRedis(0, CLOCK_STEP), onRedis(0, MIGRATION)],
    },
    ['overlapped another of its key'],
  ],
  [
    'a key stands still for a minute',
    { ...standstill, workingSeconds: [...Array(60).keys()] },
    ['its key was blocked'],
  ],
  ['a whole group stands still for a minute', { ...standstill, workingSeconds: [0, 60] }, []],
])('order through faults of Redis: %s', (_, history, rules) => {
  expect(broken('list.ordered', history)).toEqual(rules);
});

const early = { ...missing, runs: [run(0, 1, 500)] };
const limited = (gapMs: number) => ({
  rateLimit: { max: 1, perMs: 250 },
  runs: Array.from({ length: 7 }, (_, id) => run(id, 1, id * gapMs)),
});
const full = [onRedis(10_000, { refusesWrites: true })];
const forwardedTwice = { runs: [run(0, 1, 30_000), run(0, 1, 30_020)], sourceRuns: twice };

test.each<[string, ...Case]>([
  ['delayed', 'early', early, ['ran before it was due']],
  ['delayed', 'early at a clock step', { ...early, faults: [onRedis(300, CLOCK_STEP)] }, []],
  ['rate-limited', 'at the limit', limited(250), []],
  ['rate-limited', 'over the limit', limited(100), ['exceeded the rate limit']],
  ['rate-limited', 'over it at a failover', { ...limited(100), faults: failover }, []],
  ['forwarding', 'again when Redis was full', { runs: twice, faults: full }, []],
  ['plain', 'again when Redis was full', { runs: twice, faults: full }, DUPLICATE],
  [
    'forwarded',
    'twice after a kill of its source',
    { ...forwardedTwice, faults: [fault('SIGKILL', 1, 10_020)] },
    DUPLICATE,
  ],
  [
    'forwarded',
    'twice after a failover under its source',
    { ...forwardedTwice, faults: [onRedis(10_020, FAILOVER)] },
    [],
  ],
])('%s: %s', (kind, _, history, rules) => {
  expect(broken(`streams.${kind}`, history)).toEqual(rules);
});
