import type { Case } from '../case.js';
import type { Scenario } from '../scenario.js';
import type { SubjectName } from '../subjects/index.js';
import { backlog } from '../workloads/backlog.js';
import { steady, togetherWithNoLeadIn } from '../workloads/live.js';
import { twoReplicas } from '../workloads/replicas.js';

const PEERS: SubjectName[] = ['ours', 'bullmq', 'bee-queue'];
const WITH_BARE: SubjectName[] = [...PEERS, 'bare-loop'];
const IN_NEST: SubjectName[] = ['ours', 'nest-bullmq', 'nest-rmq'];

const order = (payloadBytes: number): Scenario => ({ isOrder: true, payloadBytes });
const service: Scenario = { ...order(2000), redis: 'aof-everysec' };
const slow = (handlerMs: number, concurrency: number): Scenario => ({
  handlerMs,
  handlerOptions: { concurrency },
});

/** What services send, which is seldom a backlog of small messages on one pattern. */
// prettier-ignore
export const TRAFFIC: Case[] = [
  { name: 'trickle', title: 'One message a millisecond', workload: steady(1000), subjects: WITH_BARE },
  { name: 'trickle-50', title: 'The same over 50 patterns', workload: steady(1000), subjects: WITH_BARE, scenario: { patterns: 50 } },
  { name: 'emit-one', title: 'One emit at a time', workload: backlog, subjects: WITH_BARE, scenario: { callsInFlight: 1 }, messages: 15_000, rehearse: true },
  { name: 'patterns-200', title: 'Backlog over 200 patterns', workload: backlog, subjects: WITH_BARE, scenario: { patterns: 200 }, rehearse: true },
  { name: 'order-2kb', title: 'Backlog of 2 KB orders', workload: backlog, subjects: WITH_BARE, scenario: order(2000), rehearse: true },
  { name: 'order-10kb', title: 'Backlog of 10 KB orders', workload: backlog, subjects: WITH_BARE, scenario: order(10_000), rehearse: true, warmUpMessages: 300 },
  { name: 'retry-storm', title: 'Every message fails once, retried after 10 ms', workload: backlog, subjects: PEERS, scenario: { handler: 'fail-once', handlerOptions: { retry: { initialMs: 10, maxMs: 10 } } }, rehearse: true },
  { name: 'send-cold', title: 'Requests with no lead-in', workload: togetherWithNoLeadIn, subjects: [...PEERS, 'nest-redis'], scenario: { requests: true } },
  { name: 'handler-1ms', title: '1 ms handlers, 100 at a time', workload: backlog, subjects: PEERS, scenario: slow(1, 100) },
  { name: 'handler-20ms', title: '20 ms handlers, 500 at a time', workload: backlog, subjects: PEERS, scenario: slow(20, 500) },
  { name: 'service', title: 'Two replicas, 2 KB orders, on disk', workload: twoReplicas, subjects: IN_NEST, scenario: service, warmUpMessages: 300 },
  { name: 'service-validated', title: 'The same through a ValidationPipe and an interceptor', workload: twoReplicas, subjects: IN_NEST, scenario: { ...service, validated: true }, warmUpMessages: 200 },
];
