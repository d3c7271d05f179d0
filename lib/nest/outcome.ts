import { HttpException } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { describeError, messageOf } from '../core/errors.js';
import { SUCCESS } from '../consumer/job.js';
import type { Outcome } from '../consumer/job.js';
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
  const message = text === described.message ? text : `${described.message}: ${text}`;
  const { code, cause } = describeError(details);
  return { code, cause, ...described, message };
}

/** Only that of Nest's own exceptions: an HTTP client's error tells of another service. */
function statusOf(error: unknown): unknown {
  const inner = error instanceof RpcException ? error.getError() : error;
  if (inner instanceof HttpException) return inner.getStatus();
  const { statusCode, status } = Object(inner === error ? {} : inner) as Record<string, unknown>;
  return [statusCode, status].find(Number.isInteger);
}

/** A guard or a pipe may also just break, as when its database is down. */
function isRefusal({ error, isFromCheck }: Thrown): boolean {
  const status = statusOf(error);
  const isDenial =
    status === undefined ? error instanceof RpcException : ACCESS_DENIED.includes(status);
  return INVALID_INPUT.includes(status) || (isFromCheck === true && isDenial);
}

/** What a handler's failure means. `filtered` is the error as Nest's filters left it, if they left one. */
export function outcomeOf(
  thrown: Thrown,
  filtered: unknown,
  isFinal: (isRefusal: boolean) => boolean,
): Outcome {
  const signal = signalOf(filtered) ?? signalOf(thrown.error);
  if (signal?.redisMq === 'retry-later') {
    return { kind: 'later', delayMs: Math.ceil(signal.delayMs ?? 0), cause: thrown.error };
  }
  const isRejected = signal !== undefined || isFinal(isRefusal(thrown));
  return { kind: isRejected ? 'reject' : 'failure', error: withDetails(thrown.error) };
}

const SEVERITY: Record<Outcome['kind'], number> = { success: 0, reject: 1, later: 2, failure: 3 };

/** With several handlers, one that may yet succeed keeps the message alive. No error is left out. */
export function combine(outcomes: readonly Outcome[]): Outcome {
  const [gravest = SUCCESS, ...others] = outcomes.toSorted(
    (left, right) => SEVERITY[right.kind] - SEVERITY[left.kind],
  );
  const errors = others.flatMap((other) => ('error' in other ? [other.error] : []));
  if (errors.length === 0 || !('error' in gravest)) return gravest;
  const described = describeError(gravest.error);
  return { ...gravest, error: { ...described, errors: [...(described.errors ?? []), ...errors] } };
}
