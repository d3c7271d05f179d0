import type { ConsumerHooks, Tools } from '../../consumer/hooks.js';
import type { Job } from '../../consumer/job.js';
import { unchanged } from '../../consumer/verdicts.js';
import { RedisMqError } from '../../core/errors.js';
import type { Feature } from '../feature.js';
import { turnsOf } from './turns.js';

/**
 * Up to this many, a crash is blamed on all that the process held. From there on a message runs only
 * when no other such message does, and its consumer records each try beforehand.
 */
const SUSPECT_CRASHES = 2;
/** From this many, it runs with nothing beside it, so the next crash is its own. */
const ALONE_CRASHES = 3;
const FATAL_CRASHES = 4;

function screen(job: Job): undefined {
  const { crashes } = job.delivery;
  if (crashes < FATAL_CRASHES) return;
  const reason = `${crashes} processes died while they held this message, the last with nothing else running.`;
  job.refusal = new RedisMqError('CRASHED', reason);
}

function hooksOf(tools: Tools): ConsumerHooks {
  const { executor } = tools;
  const turns = turnsOf(tools.executors);
  const mayRun = (job: Job): boolean => !job.isGone && !executor.isClosing;

  const tryOut = async (job: Job, freeSlot: () => void): Promise<void> => {
    if (mayRun(job)) {
      tools.record(job, unchanged(job, 0, job.delivery.crashes + 1));
      await tools.written();
    }
    if (mayRun(job)) executor.judge([job], await executor.call([job]));
    else executor.conclude(job, unchanged(job));
    freeSlot();
    // Until its outcome is in Redis, the next suspect's crash would count against it too.
    if (!executor.isClosing) await tools.written();
  };

  return {
    screen,
    mayStart: () => !turns.isExclusive,
    runner: {
      takes: (job) => job.delivery.crashes >= SUSPECT_CRASHES,
      run: (job) =>
        new Promise((freeSlot) => {
          turns.take(job.delivery.crashes >= ALONE_CRASHES, () => tryOut(job, freeSlot));
        }),
    },
  };
}

/** Finds out which message kills its process, and gives up on that one alone. */
export const crashIsolation: Feature = {
  queue: () => ({ tune: () => ({ maxCountedCrashes: SUSPECT_CRASHES }), hooks: hooksOf }),
};
