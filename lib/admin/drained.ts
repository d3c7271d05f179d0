import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, RedisMqError } from '../core/errors.js';
import { waitAtMost } from '../core/timing.js';
import { measure } from './stats.js';
import type { Measure } from './stats.js';
import type { AdminStore } from '../store/admin-store.js';
import { findGroup, nameOf } from './survey.js';
import type { Group } from './survey.js';

const POLL_MS = 20;

export interface DrainRequest extends Pick<Group, 'pattern' | 'group'> {
  timeoutMs: number;
  includeDelayed: boolean;
}

/** Resolves once the group has nothing left to do. The group may appear only during the wait. */
export async function drained(store: AdminStore, request: DrainRequest): Promise<void> {
  const timeout = (reason: string): RedisMqError =>
    new RedisMqError(
      'TIMEOUT',
      `${nameOf(request)} was not drained within ${request.timeoutMs} ms: ${reason}.`,
    );
  const state = { obstacle: timeout('Redis did not answer') as Error | undefined, isOver: false };

  const look = async (): Promise<Error | undefined> => {
    try {
      // The delayed messages are counted first, so one that is released meanwhile is seen twice.
      const { survey } = await findGroup(store, request.pattern, request.group);
      const counts = await measure(store, survey, request.group);
      const left = whatIsLeft(counts, request.includeDelayed ? survey.delayed : survey.due);
      return left === undefined ? undefined : timeout(left);
    } catch (error) {
      if (hasCode(error, 'NOT_FOUND')) return error;
      throw error;
    }
  };
  const watching = (async (): Promise<void> => {
    while (!state.isOver && (state.obstacle = await look())) await sleep(POLL_MS);
  })().catch((error: unknown) => (state.obstacle = error as Error));

  await waitAtMost(request.timeoutMs, watching);
  state.isOver = true;
  if (state.obstacle) throw state.obstacle;
}

function whatIsLeft(counts: Measure, delayed: number): string | undefined {
  const { waiting, running, retrying, uncounted, paused, leases, foreignConsumers } = counts;
  if (!uncounted && waiting + running + retrying + delayed === 0) return undefined;
  const isUnattended = (foreignConsumers ?? Object.keys(leases).length) === 0;
  return (
    `it has ${uncounted ? 'some' : waiting} waiting, ${running} running, ${retrying} retrying ` +
    `and ${delayed} delayed${paused ? ', and is paused' : ''}` +
    (isUnattended ? ', and no consumer' : '')
  );
}
