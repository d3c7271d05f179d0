import type { ConsumerHooks, Tools } from '../../consumer/hooks.js';
import type { Job } from '../../consumer/job.js';
import { noteOf, unchanged } from '../../consumer/verdicts.js';
import { RedisMqError } from '../../core/errors.js';
import { waitAtMost } from '../../core/timing.js';
import type { Feature } from '../feature.js';
import { solitudeOf } from './solitude.js';
import { Turns } from './turns.js';

/**
 * Up to this many, a crash is blamed on all that the process held. From there on a message waits for
 * its turn, and its consumer records each try beforehand.
 */
const SUSPECT_CRASHES = 2;
/** From this many, it runs with nothing beside it if that is possible. A crash then is final. */
const ALONE_CRASHES = 3;
/** A slow message in a busy service is never alone for long enough, so this many have to do. */
const FATAL_CRASHES = 8;
/** How long other messages may be held back for a suspect. */
const EVENTS_WAIT_MS = 1000;
const REQUESTS_WAIT_MS = 50;
/** Short of the turn's own limit, after which another suspect starts. */
const LONGEST_ALONE_MS = 25_000;

function screen(job: Job): undefined {
  const { crashes, note } = job.delivery;
  if (crashes < FATAL_CRASHES && !note?.ranAlone) return;
  const last = note?.ranAlone ? ', the last with nothing else running' : '';
  job.refusal = new RedisMqError(
    'CRASHED',
    `${crashes} processes died while they held this message${last}.`,
  );
}

function hooksOf(tools: Tools): ConsumerHooks {
  const { executor, settings } = tools;
  const turns = new Turns();
  const solitude = solitudeOf(tools.executors);
  const patienceMs = settings.answersRequests ? REQUESTS_WAIT_MS : EVENTS_WAIT_MS;
  const mayRun = (job: Job): boolean => !job.isGone && !executor.isClosing;

  /** Writes what is to be known if the process dies now. */
  const blame = async (job: Job, isAlone: boolean): Promise<void> => {
    if (job.isGone) return;
    const { failures, crashes } = job.delivery;
    const note = isAlone ? { ...noteOf(job), ranAlone: true as const } : noteOf(job);
    tools.record(job, { kind: 'keep', failures, crashes: crashes + 1, delayMs: 0, note });
    await tools.written();
  };

  const call = async (job: Job): Promise<void> => {
    if (mayRun(job)) executor.judge([job], await executor.call([job]));
    else executor.conclude(job, unchanged(job));
  };

  const callBesideOthers = async (job: Job): Promise<void> => {
    await blame(job, false);
    await solitude.admitted(patienceMs);
    await call(job);
  };

  const callAlone = async (job: Job): Promise<void> => {
    const endsAt = performance.now() + LONGEST_ALONE_MS;
    const called = blame(job, true).then(() => call(job));
    await solitude.until(() => job.isGone || performance.now() >= endsAt);
    await waitAtMost(patienceMs, job.isGone ? tools.written() : blame(job, false), 'unref');
    solitude.end();
    await called;
  };

  const tryOut = async (job: Job, hasOwnTurn: boolean): Promise<boolean> => {
    if (job.isGone) return false;
    const freeSlot = await executor.nextSlot(job);
    const isAlone = hasOwnTurn && (await solitude.begin());
    await (isAlone ? callAlone(job) : callBesideOthers(job));
    freeSlot();
    // Until its outcome is in Redis, the next suspect's crash would count against it too.
    if (!executor.isClosing) await tools.written();
    return job.hasStarted;
  };

  return {
    screen,
    mayStart: (now) => solitude.admits(now, patienceMs),
    runner: {
      // One that is refused calls no handler.
      takes: (job) => job.delivery.crashes >= SUSPECT_CRASHES && job.refusal === undefined,
      run(job) {
        executor.setAside(job);
        const { crashes } = job.delivery;
        turns.add(
          { crashes, tryOut: (hasOwnTurn) => tryOut(job, hasOwnTurn) },
          crashes < ALONE_CRASHES,
        );
        return Promise.resolve();
      },
    },
  };
}

/** Finds out which message kills its process, and gives up on that one alone. */
export const crashIsolation: Feature = {
  queue: () => ({ tune: () => ({ maxCountedCrashes: SUSPECT_CRASHES }), hooks: hooksOf }),
};
