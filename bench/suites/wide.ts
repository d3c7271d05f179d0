import type { Case } from '../case.js';
import type { Scenario } from '../scenario.js';
import { backlog, deepBacklog } from '../workloads/backlog.js';
import { together } from '../workloads/live.js';
import { reclaim, replay } from '../workloads/recovery.js';

export interface WideCase extends Case {
  /** The case that this one differs from in one respect. */
  baseline: string;
}

function vary(
  name: string,
  title: string,
  scenario: Scenario,
  overrides: Partial<WideCase> = {},
): WideCase {
  const plain: Omit<WideCase, 'name' | 'title'> = {
    workload: backlog,
    subjects: ['ours'],
    baseline: 'plain',
    favoursRedis: true,
  };
  return { ...plain, name, title, scenario, ...overrides };
}

const live = { workload: together, baseline: 'plain-together', favoursRedis: false };
const requests = { workload: together, baseline: 'plain-send', favoursRedis: false };
/** Where the condition slows every library, a peer tells more than our plain case does. */
const withPeer: Partial<WideCase> = { subjects: ['ours', 'bee-queue'] };

// prettier-ignore
export const WIDE: WideCase[] = [
  vary('plain', 'Plain: emit a backlog, then drain it', {}),

  vary('dead-letters', 'Every message becomes a dead letter', { handler: 'reject' }),
  vary('replay', 'Replay of dead letters', {}, { workload: replay, messages: 50_000 }),
  vary('reclaim', 'Reclaim after SIGKILL', {}, { workload: reclaim, messages: 20_000 }),
  vary('dedupe', 'Every id emitted twice', { copies: 2 }),
  vary('rate-limit-loose', 'Rate limit that is never reached', { handlerOptions: { rateLimit: { max: 1_000_000, perMs: 1000 } } }),
  vary('rate-limit-tight', 'Rate limit of 2,000 in 100 ms', { handlerOptions: { rateLimit: { max: 2000, perMs: 100 } } }, { messages: 50_000 }),
  vary('batch', 'Batches of 100', { handlerOptions: { batch: { size: 100, waitMs: 10 } } }),
  vary('forward', 'Forwarded to a second handler', { handler: 'forward' }),
  vary('flat', 'Flat entries', { flat: true }),

  vary('payload-1mb', 'Payload of 1 MB', { payloadBytes: 1_000_000 }, { ...withPeer, messages: 500, warmUpMessages: 10 }),
  vary('groups-5', '5 groups in one process, all deliveries counted', { groups: 5 }),
  vary('traced', 'OpenTelemetry, every message traced', { traced: true }),

  vary('aof-everysec', 'AOF, everysec', { redis: 'aof-everysec' }),
  vary('aof-always', 'AOF, always', { redis: 'aof-always' }, withPeer),
  vary('cluster', 'Cluster', { redis: 'cluster' }),
  vary('network-1ms', 'Network delay of 1 ms each way', { redis: 'distant' }, withPeer),

  vary('backlog-1m', 'Backlog of 1,000,000', {}, { workload: deepBacklog, messages: 1_000_000 }),

  vary('plain-together', 'Plain: producer and consumer together', {}, live),
  vary('list-together', 'List, together', {}, { ...live, subjects: ['ours-list'] }),
  vary('pubsub-together', 'Pub/Sub, together', {}, { ...live, subjects: ['ours-pubsub'] }),

  vary('plain-send', 'Plain: requests, 256 in flight', { requests: true }, requests),
  vary('list-send', 'List, requests', { requests: true }, { ...requests, subjects: ['ours-list'] }),
  vary('pubsub-send', 'Pub/Sub, requests', { requests: true }, { ...requests, subjects: ['ours-pubsub'] }),
];
