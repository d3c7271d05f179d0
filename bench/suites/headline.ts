import type { Case } from '../case.js';
import { backlog, bulkBacklog } from '../workloads/backlog.js';
import { roundTrip, steady, together } from '../workloads/live.js';

export const HEADLINE: Case[] = [
  {
    name: 'backlog',
    title: 'Emit a backlog, then drain it',
    rehearse: true,
    workload: backlog,
    subjects: ['ours', 'bullmq', 'bee-queue', 'ours-list', 'streams-transporter', 'bare-loop'],
  },
  {
    name: 'bulk',
    title: 'The same, with bulk calls',
    rehearse: true,
    workload: bulkBacklog,
    subjects: ['bullmq', 'bee-queue'],
  },
  {
    name: 'idempotent',
    title: 'Backlog, idempotent handler',
    rehearse: true,
    workload: backlog,
    subjects: ['ours'],
    scenario: { handlerOptions: { idempotent: true } },
  },
  {
    name: 'together',
    title: 'Producer and consumer together',
    workload: together,
    subjects: ['ours', 'bullmq', 'bee-queue', 'ours-pubsub', 'nest-redis'],
  },
  {
    name: 'send',
    title: 'Requests, 256 in flight',
    workload: together,
    subjects: ['ours', 'nest-redis', 'bullmq', 'bee-queue'],
    scenario: { requests: true },
  },
  {
    name: 'send-one',
    title: 'Requests, one at a time',
    workload: roundTrip,
    subjects: ['ours', 'nest-redis', 'bullmq', 'bee-queue', 'bare-loop'],
    scenario: { requests: true },
  },
  {
    name: 'ordered',
    title: 'Ordered backlog, 1,000 keys',
    rehearse: true,
    workload: backlog,
    subjects: ['ours', 'groupmq'],
    scenario: { orderedKeys: 1000 },
    // groupmq pauses when a key runs out, which would weigh on a shorter run.
    minMessages: 20_000,
  },
  {
    name: 'one-key',
    title: 'Ordered backlog, one key',
    workload: backlog,
    subjects: ['ours'],
    scenario: { orderedKeys: 1 },
  },
  {
    name: 'delayed',
    title: 'Delayed backlog',
    rehearse: true,
    workload: backlog,
    subjects: ['ours', 'bullmq', 'bee-queue'],
    scenario: { delayMs: 250 },
  },
  {
    name: 'lateness',
    title: 'Lateness of delayed messages at 100/s',
    workload: steady(100),
    subjects: ['ours', 'bullmq', 'bee-queue'],
    scenario: { delayMs: 250 },
  },
];
