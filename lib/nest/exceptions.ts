import { RpcException } from '@nestjs/microservices';
import { RedisMqError } from '../core/errors.js';
import { MAX_SPAN_MS } from '../core/timing.js';

// Nest hands a transport only the plain object inside an RpcException, so that carries the meaning.
interface Signal {
  status: 'error';
  message: string;
  redisMq: 'retry-later' | 'reject';
  delayMs?: number;
}

/** Throw it to run the message again after `delayMs`, without using an attempt. */
export class RetryLaterException extends RpcException {
  override readonly name: string = 'RetryLaterException';

  constructor(readonly delayMs: number) {
    if (!(delayMs >= 0 && delayMs <= MAX_SPAN_MS)) {
      throw new RedisMqError(
        'INVALID_OPTION',
        'RetryLaterException needs a delay of 0 ms or more.',
      );
    }
    const message = `Retry in ${delayMs} ms`;
    super({ status: 'error', message, redisMq: 'retry-later', delayMs } satisfies Signal);
  }
}

/** Throw it to move the message to the dead letters at once. */
export class RejectMessageException extends RpcException {
  override readonly name: string = 'RejectMessageException';

  constructor(reason = 'The handler rejected the message') {
    super({ status: 'error', message: reason, redisMq: 'reject' } satisfies Signal);
  }
}

/** A reply must not carry the meaning, or it would decide the fate of the caller's own message. */
export function withoutSignal(error: unknown): unknown {
  const signal = signalOf(error);
  return signal ? { status: signal.status, message: signal.message } : error;
}

/** Finds the meaning of one of our exceptions, or of what Nest made of one. */
export function signalOf(error: unknown): Signal | undefined {
  const inner = error instanceof RpcException ? error.getError() : error;
  const signal = inner as Partial<Signal> | null | undefined;
  const isSignal = signal?.redisMq === 'reject' || signal?.redisMq === 'retry-later';
  return isSignal ? (signal as Signal) : undefined;
}
