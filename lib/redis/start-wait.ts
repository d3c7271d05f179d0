import { connectionClosed, RedisMqError } from '../core/errors.js';
import { ignore, MAX_TIMER_MS, retryWhileUnavailable, withTimeout } from '../core/timing.js';
import { isWorthWaiting, translate } from './failures.js';

/** Waits for a Redis that is not up yet. Its timer keeps the process alive meanwhile. */
export class StartWait {
  private readonly waiters = new Set<(error: Error) => void>();
  private isClosed = false;

  /** `obstacle` tells what an attempt that has not ended is waiting for. */
  constructor(
    private readonly address: string,
    private readonly obstacle: () => RedisMqError | undefined,
  ) {}

  /** Makes one attempt. */
  once<T>(attempt: () => Promise<T>, limitMs = MAX_TIMER_MS): Promise<T> {
    return this.within(limitMs, attempt, () => this.silence(limitMs));
  }

  /** Repeats `attempt` for `limitMs`, unless it fails in a way that waiting does not cure. */
  async repeat<T>(
    attempt: () => Promise<T>,
    limitMs: number,
    onSetback: (error: RedisMqError) => void = ignore,
  ): Promise<T> {
    let setback: RedisMqError | undefined;
    let isWanted = true;
    const watchedAttempt = (): Promise<T> =>
      attempt().catch((error: unknown) => {
        if (isWanted && isWorthWaiting(error)) onSetback((setback = error));
        else isWanted = false;
        throw error;
      });
    const lateError = (): RedisMqError => {
      const { message, cause } = setback ?? this.silence(limitMs);
      const advice = 'Check "connection", or wait longer with "startTimeoutMs".';
      return new RedisMqError('UNAVAILABLE', `${message} ${advice}`, cause);
    };
    try {
      const attempts = (): Promise<T> => retryWhileUnavailable(watchedAttempt, () => isWanted);
      return await this.within(limitMs, attempts, lateError);
    } finally {
      isWanted = false;
    }
  }

  /** Ends every wait with `CLOSED`. */
  close(): void {
    this.isClosed = true;
    for (const fail of this.waiters) fail(connectionClosed());
  }

  private silence(limitMs: number): RedisMqError {
    return this.obstacle() ?? translate(`it did not answer within ${limitMs} ms`, this.address);
  }

  private async within<T>(
    limitMs: number,
    work: () => Promise<T>,
    lateError: () => Error,
  ): Promise<T> {
    if (this.isClosed) throw connectionClosed();
    const { promise: ended, reject: fail } = Promise.withResolvers<never>();
    this.waiters.add(fail);
    try {
      return await withTimeout(limitMs, Promise.race([work(), ended]), () =>
        Promise.reject(lateError()),
      );
    } finally {
      this.waiters.delete(fail);
    }
  }
}
