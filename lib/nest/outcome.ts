import { HttpException } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { describeError, messageOf } from '../core/errors.js';
import type { Log } from '../core/log.js';
import type { RetryRule } from '../core/options.js';
import { ignore } from '../core/timing.js';
import type { Outcome } from '../engine/job.js';
import type { Thrown } from './context.js';
import { signalOf } from './exceptions.js';

const INVALID_INPUT: unknown[] = [400, 422];
const ACCESS_DENIED: unknown[] = [401, 403];

/** Nest's exceptions keep their details apart from their message; a dead letter needs them. */
function withDetails(error: unknown): unknown {
  const details =
    error instanceof HttpException
      ? (error.getResponse() as { message?: unknown }).message
      : error instanceof RpcException && !signalOf(error)
        ? error.getError()
        : undefined;
  if (typeof details !== 'object' || details === null) return error;
  if (details instanceof Error) return withDetails(details);
  const described = describeError(error);
  const text = Array.isArray(details)
    ? details.map((item) => messageOf(item)).join('; ')
    : messageOf(details);
  return text === described.message
    ? error
    : { ...described, message: `${described.message}: ${text}` };
}

/** Only that of Nest's own exceptions: an HTTP client's error tells of another service. */
function statusOf(error: unknown): unknown {
  const inner = error instanceof RpcException ? error.getError() : error;
  if (inner instanceof HttpException) return inner.getStatus();
  return inner === error ? undefined : (Object(inner) as { statusCode?: unknown }).statusCode;
}

/** A guard may also just break, as when its database is down. */
function isRefusal({ error, isFromGuard }: Thrown): boolean {
  const status = statusOf(error);
  const isDenial =
    status === undefined ? error instanceof RpcException : ACCESS_DENIED.includes(status);
  return INVALID_INPUT.includes(status) || (isFromGuard === true && isDenial);
}

function isWorthRetrying(thrown: Thrown, rule: RetryRule | undefined, log: Log): boolean {
  if (rule === undefined) return !isRefusal(thrown);
  try {
    const answer: unknown = rule(thrown.error);
    if (!(answer instanceof Promise)) return Boolean(answer);
    answer.catch(ignore);
    throw new TypeError('It must not be async.');
  } catch (error) {
    const line = `"retry.when" failed, so the message is retried. ${messageOf(error)}`;
    log.once('error', line, 'retry.when');
    return true;
  }
}

/** What a handler's failure means. `filtered` is the error as Nest's filters left it, if they left one. */
export function outcomeOf(
  thrown: Thrown,
  filtered: unknown,
  rule: RetryRule | undefined,
  log: Log,
): Outcome {
  const signal = signalOf(filtered) ?? signalOf(thrown.error);
  if (signal?.redisMq === 'retry-later') {
    return { kind: 'later', delayMs: Math.ceil(signal.delayMs ?? 0) };
  }
  const isFinal = signal !== undefined || !isWorthRetrying(thrown, rule, log);
  return { kind: isFinal ? 'reject' : 'failure', error: withDetails(thrown.error) };
}

const SEVERITY: Record<Outcome['kind'], number> = { success: 0, reject: 1, later: 2, failure: 3 };

/** With several handlers on a pattern, one that may yet succeed keeps the message alive. */
export const graver = (left: Outcome, right: Outcome): Outcome =>
  SEVERITY[right.kind] > SEVERITY[left.kind] ? right : left;
