import type { ConsumerHooks, Failure, Thrown, Tools } from '../../consumer/hooks.js';
import type { Job } from '../../consumer/job.js';
import { logMessage } from '../../consumer/reporter.js';
import { interrupted } from '../../consumer/verdicts.js';
import * as is from '../../core/checks.js';
import { describeError, messageOf } from '../../core/errors.js';
import type { ErrorDetails } from '../../core/errors.js';
import type { Log } from '../../core/log.js';
import type { RetryRule } from '../../core/options.js';
import { ignore } from '../../core/timing.js';
import type { Feature } from '../feature.js';
import { retryDelayMs } from './backoff.js';
import type { Backoff } from './backoff.js';

type Option = Partial<Backoff & { when: RetryRule }>;

const rule = is.func<RetryRule>(
  'must be a function that takes the error and returns true or false',
);

function isFinal(
  { error, isRefusal, extras }: Thrown,
  serverRule: RetryRule | undefined,
  log: Log,
): boolean {
  const when = (extras?.retry as Option | null | undefined)?.when ?? serverRule;
  if (when === undefined) return isRefusal;
  try {
    const answer: unknown = when(error);
    if (!(answer instanceof Promise)) return !answer;
    answer.catch(ignore);
    throw new TypeError('It must not be async.');
  } catch (fault) {
    log.once(
      'error',
      `"retry.when" failed, so the message is retried. ${messageOf(fault)}`,
      'retry.when',
    );
    return false;
  }
}

/** The failures to record and the delay, unless the message has had its last attempt. */
function nextAttempt(
  backoff: Backoff,
  before: number,
  { isOwn, jitter, isClosing }: Failure,
): [failures: number, delayMs: number] | undefined {
  if (isClosing) return [before, 0];
  if (before + 1 < backoff.attempts) return [before + 1, retryDelayMs(backoff, before + 1, jitter)];
  // Only a failure of its own is final.
  return isOwn ? undefined : [before, retryDelayMs(backoff, 1, jitter)];
}

function hooksOf(
  backoff: Backoff,
  serverRule: RetryRule | undefined,
  { settings, reporting }: Tools,
): ConsumerHooks {
  const { pattern, group } = settings;
  const { log, events } = reporting;
  const report = ({ id, delivery }: Job, cause: unknown, delayMs: number): void => {
    const attempt = delivery.failures + 1;
    const error = (): ErrorDetails => describeError(cause);
    const fate = `failed on attempt ${attempt} of ${backoff.attempts}, and runs again in ${delayMs} ms`;
    logMessage(log, 'warn', { pattern, id, error }, fate);
    if (events.isHeard('retry'))
      events.emit('retry', { pattern, group, id, attempt, error: error(), delayMs });
  };
  return {
    isFinal: (thrown) => isFinal(thrown, serverRule, log),
    onFailure(job, failure) {
      const next = nextAttempt(backoff, job.delivery.failures, failure);
      if (next === undefined) return undefined;
      const [failures, delayMs] = next;
      job.afterSettling(() => report(job, failure.error, delayMs));
      return interrupted(job, failure.error, delayMs, failures);
    },
  };
}

/** A message whose handler failed runs again later, until its attempts are used up. */
export const retry: Feature<Option> = {
  option: {
    name: 'retry',
    check: is.shape({
      attempts: is.wholeNumber(1, 1e9),
      initialMs: is.spanMs(0),
      maxMs: is.spanMs(0),
      when: rule,
    }),
    places: ['handler', 'server'],
  },

  queue({ value, ofServer }) {
    const given = { ...ofServer, ...value };
    const initialMs = given.initialMs ?? Math.min(1000, given.maxMs ?? Infinity);
    const maxMs = given.maxMs ?? Math.max(300_000, initialMs);
    if (maxMs < initialMs) throw is.invalid('retry.maxMs', 'must be at least "retry.initialMs"');
    const backoff = { attempts: given.attempts ?? 10, initialMs, maxMs };
    return {
      needs: (value ?? ofServer) ? [{ what: 'retry', capability: 'storage' }] : [],
      hooks: (tools) => hooksOf(backoff, ofServer?.when, tools),
    };
  },
};
