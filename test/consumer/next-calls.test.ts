import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { nextCalls } from '../../lib/consumer/next-calls.js';
import type { NextCalls, QueueState } from '../../lib/consumer/next-calls.js';

const IDLE: QueueState = {
  script: undefined,
  isWaiting: false,
  isInDoubt: false,
  hasRoom: true,
  hasMore: false,
  isBlocked: false,
  isUpkeepDue: false,
  wantsOrphanCheck: false,
  hasUnconfirmedPage: false,
  areVerdictsDue: false,
  hasPlainAcks: false,
  needsScript: false,
};
const NOTHING: NextCalls = { sendsAcks: false, script: undefined, waits: false };
const ACKS = { areVerdictsDue: true, hasPlainAcks: true };

const TABLE: [string, Partial<QueueState>, Partial<NextCalls>][] = [
  ['an empty queue is waited on', {}, { waits: true }],
  ['one wait is enough', { isWaiting: true }, {}],
  ['a backlog is fetched', { hasMore: true }, { script: 'fetch' }],
  ['a full consumer reads nothing', { hasRoom: false, hasMore: true }, {}],
  ['a paused queue is not waited on', { isBlocked: true }, {}],
  [
    'a paused queue is looked at again when told',
    { isBlocked: true, hasMore: true },
    { script: 'fetch' },
  ],
  ['no wait starts beside a fetch', { script: 'fetch' }, {}],
  ['a wait may start beside a write', { script: 'settle' }, { waits: true }],
  ['ACKs ride with a fetch that leaves now', { ...ACKS, hasMore: true }, { script: 'fetch' }],
  ['ACKs pass a fetch that is under way', { ...ACKS, script: 'fetch' }, { sendsAcks: true }],
  ['ACKs alone need no script', ACKS, { sendsAcks: true, waits: true }],
  ['ACKs that are not due gather', { hasPlainAcks: true }, { waits: true }],
  [
    'a queue without plain ACKs settles',
    { areVerdictsDue: true, hasRoom: false },
    { script: 'settle' },
  ],
  [
    'other verdicts follow the ACKs',
    { ...ACKS, needsScript: true, hasRoom: false },
    { sendsAcks: true, script: 'settle' },
  ],
  ['upkeep goes before a fetch', { isUpkeepDue: true, hasMore: true }, { script: 'upkeep' }],
  [
    'an unconfirmed page goes before all else',
    { hasUnconfirmedPage: true, isUpkeepDue: true, hasMore: true },
    { script: 'settle' },
  ],
  ['orphans are looked for with no read beside', { wantsOrphanCheck: true }, { script: 'orphans' }],
  ['they are not looked for during a wait', { wantsOrphanCheck: true, isWaiting: true }, {}],
  [
    'leases are renewed meanwhile',
    { wantsOrphanCheck: true, isWaiting: true, isUpkeepDue: true },
    { script: 'upkeep' },
  ],
  [
    'in doubt, nothing is written or read before an upkeep',
    { ...ACKS, isInDoubt: true, hasUnconfirmedPage: true },
    { script: 'upkeep' },
  ],
  ['no wait starts while they are looked for', { script: 'orphans' }, {}],
];

test.each(TABLE)('%s', (_, state, calls) => {
  expect(nextCalls({ ...IDLE, ...state })).toEqual({ ...NOTHING, ...calls });
});

test('no state starts a second script, a second read, or a read beside the search for orphans', async () => {
  const flags = Object.fromEntries(Object.keys(IDLE).map((name) => [name, fc.boolean()]));
  const script = fc.constantFrom(undefined, 'settle', 'fetch', 'upkeep', 'orphans');
  await fc.assert(
    fc.property(fc.record({ ...flags, script }), (given) => {
      const state = given as QueueState;
      const next = nextCalls(state);
      const running = state.script ?? next.script;
      if (state.script) expect(next.script).toBeUndefined();
      if (state.isWaiting) expect(next.script).not.toBe('orphans');
      if (state.isWaiting || running === 'fetch' || running === 'orphans')
        expect(next.waits).toBe(false);
    }),
    { seed: 13, numRuns: 5000 },
  );
});
