import type { Case } from '../case.js';
import type { Scenario } from '../scenario.js';
import { idle } from '../workloads/idle.js';
import { steady } from '../workloads/live.js';

function sparse(name: string, title: string, scenario: Scenario): Case {
  return { name, title, scenario, workload: steady(200), subjects: ['ours'] };
}

function holding(name: string, title: string, heldMessages: number): Case {
  const handlerOptions = { concurrency: heldMessages + 32 };
  return { ...sparse(name, title, { heldMessages, handlerOptions }), subjects: ['ours-list'] };
}

function unused(name: string, title: string, scenario: Scenario): Case {
  return { name, title, scenario, workload: idle, subjects: ['ours'], runsAtOnce: true };
}

/** Costs that should not grow with what stands beside a message. */
export const GROWTH: Case[] = [
  sparse('beside-20', 'Beside 20 idle patterns', { idlePatterns: 20 }),
  sparse('beside-2000', 'Beside 2,000 idle patterns', { idlePatterns: 2000 }),
  sparse('ordered-3', 'Ordered, 3 replicas', { orderedKeys: 1000, servers: 3 }),
  sparse('ordered-30', 'Ordered, 30 replicas', { orderedKeys: 1000, servers: 30 }),
  holding('held-10', 'List, 10 messages held', 10),
  holding('held-5000', 'List, 5,000 messages held', 5000),
  unused('idle', 'Idle, one replica with one pattern', {}),
  unused('idle-2x10', 'Idle, two replicas with ten patterns', { patterns: 10, servers: 2 }),
];
