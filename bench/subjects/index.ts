import type { Subject } from './subject.js';

// Loaded on demand, so that a process holds no library but the one it measures.
export const SUBJECTS = {
  ours: async () => (await import('./ours.js')).ours('streams'),
  'ours-list': async () => (await import('./ours.js')).ours('list'),
  'ours-pubsub': async () => (await import('./ours.js')).ours('pubsub'),
  bullmq: async () => (await import('./bullmq.js')).bullmq,
  'bee-queue': async () => (await import('./bee-queue.js')).beeQueue,
  groupmq: async () => (await import('./groupmq.js')).groupmq,
  'nest-redis': async () => (await import('./nest-redis.js')).nestRedis,
  'nest-bullmq': async () => (await import('./nest-bullmq.js')).nestBullmq,
  'nest-rmq': async () => (await import('./nest-rmq.js')).nestRmq,
  'streams-transporter': async () => (await import('./streams-transporter.js')).streamsTransporter,
  'bare-loop': async () => (await import('./bare-loop.js')).bareLoop,
} satisfies Record<string, () => Promise<Subject>>;

export type SubjectName = keyof typeof SUBJECTS;

export function isOurs(subject: string): boolean {
  return subject.startsWith('ours');
}
