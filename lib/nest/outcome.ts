import { HttpException } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { describeError } from '../core/errors.js';
import type { Outcome } from '../engine/job.js';
import { RedisMqContext } from './context.js';
import { signalOf } from './exceptions.js';

/** Nest's exceptions keep their details apart from their message; a dead letter needs them. */
function withDetails(error: unknown): unknown {
  const details =
    error instanceof HttpException
      ? (error.getResponse() as { message?: unknown }).message
      : error instanceof RpcException && !signalOf(error)
        ? error.getError()
        : undefined;
  if (typeof details !== 'object' || details === null) return error;
  if (details instanceof Error) return details;
  const described = describeError(error);
  const text = Array.isArray(details) ? details.join('; ') : describeError(details).message;
  return text === described.message
    ? error
    : { ...described, message: `${described.message}: ${text}` };
}

/** What a handler's failure means, given the error as Nest's filters left it. */
export function outcomeOf(context: RedisMqContext, masked: unknown): Outcome {
  const original = RedisMqContext.firstError(context, masked);
  const signal = signalOf(masked) ?? signalOf(original);
  if (signal?.redisMq === 'retry-later') {
    return { kind: 'later', delayMs: Math.ceil(signal.delayMs ?? 0) };
  }
  return { kind: signal ? 'reject' : 'failure', error: withDetails(original) };
}

const SEVERITY: Record<Outcome['kind'], number> = { success: 0, reject: 1, later: 2, failure: 3 };

/** With several handlers on a pattern, one that may yet succeed keeps the message alive. */
export const graver = (left: Outcome, right: Outcome): Outcome =>
  SEVERITY[right.kind] > SEVERITY[left.kind] ? right : left;
