import { diag, ValueType } from '@opentelemetry/api';
import type { BatchObservableResult, Meter } from '@opentelemetry/api';
import type { RedisMqQueueStats } from '../core/admin-types.js';
import type { RedisMqAdmin } from '../nest/admin.js';
import { messageOf } from '../core/errors.js';
import { waitAtMost } from '../core/timing.js';
import { queueAttributes, SCOPE } from './attributes.js';

const STATES = ['waiting', 'running', 'retrying', 'delayed', 'dead'] as const;
/** An outage must not hold up the other metrics until the scraper gives up on them all. */
const MAX_WAIT_MS = 2000;
const EMPTY: Partial<RedisMqQueueStats> = Object.fromEntries(
  [...STATES, 'oldestAgeMs', 'consumers'].map((name) => [name, 0]),
);

const keyOf = ({ pattern, group }: RedisMqQueueStats): string => JSON.stringify([pattern, group]);

/** Reads the admin's stats once for each collection. Returns what stops that. */
export function observeBacklog(meter: Meter, admin: RedisMqAdmin): () => void {
  const messages = meter.createObservableGauge('redis_mq.queue.messages', {
    description: 'Messages in Redis, by state.',
    unit: '{message}',
    valueType: ValueType.INT,
  });
  const oldestAge = meter.createObservableGauge('redis_mq.queue.oldest_age', {
    description: 'Age of the oldest message that is owed.',
    unit: 's',
  });
  const consumers = meter.createObservableGauge('redis_mq.queue.consumers', {
    description: 'Processes that consume the queue.',
    unit: '{consumer}',
    valueType: ValueType.INT,
  });
  const isFresh = meter.createObservableGauge('redis_mq.stats.up', {
    description: '1 if the queue gauges were read from Redis for this collection, otherwise 0.',
    valueType: ValueType.INT,
  });
  const gauges = [messages, oldestAge, consumers, isFresh];
  let previous: RedisMqQueueStats[] = [];

  const observe = async (result: BatchObservableResult): Promise<void> => {
    const queues = await readStats(admin);
    result.observe(isFresh, queues ? 1 : 0);
    if (!queues) return;
    // The SDK repeats a series' last value for ever, so a queue that is gone has to end on zero.
    const latest = new Map(previous.map((queue) => [keyOf(queue), { ...queue, ...EMPTY }]));
    for (const queue of queues) latest.set(keyOf(queue), queue);
    previous = queues;
    for (const queue of latest.values()) {
      const attributes = queueAttributes(queue.pattern, queue.group ?? '');
      for (const state of STATES) {
        result.observe(messages, queue[state], { ...attributes, 'redis_mq.state': state });
      }
      result.observe(oldestAge, (queue.oldestAgeMs ?? 0) / 1000, attributes);
      result.observe(consumers, queue.consumers, attributes);
    }
  };
  meter.addBatchObservableCallback(observe, gauges);
  return () => meter.removeBatchObservableCallback(observe, gauges);
}

async function readStats(admin: RedisMqAdmin): Promise<RedisMqQueueStats[] | undefined> {
  let queues: RedisMqQueueStats[] | undefined;
  let problem = `Redis did not answer within ${MAX_WAIT_MS} ms.`;
  const reading = admin.stats().then(
    (rows) => (queues = rows),
    (error: unknown) => (problem = messageOf(error)),
  );
  await waitAtMost(MAX_WAIT_MS, reading);
  if (!queues) diag.warn(`${SCOPE}: the backlog was not measured. ${problem}`);
  return queues;
}
