import type { Redis } from 'ioredis';
import { invalid } from '../core/checks.js';
import { messageOf, RedisMqError, Refusal } from '../core/errors.js';
import type { RedisMqCredentials } from '../core/options.js';
import { withTimeout } from '../core/timing.js';

/** Below the time for which a Link waits, so that its caller learns the cause. */
const ANSWER_LIMIT_MS = 5000;
const SLOW_MS = 100;
/** A function that keeps its token is asked ever more often as the end nears, down to this gap. */
const MIN_RENEWAL_MS = 100;
/** The same once the token has expired by this machine's clock, which may be wrong. */
const OVERDUE_RENEWAL_MS = 2000;
/** As milliseconds this is in 1973, so a smaller time is in seconds or is a duration. */
const EARLIEST_EXPIRY = 1e11;

export interface Login {
  username: string | undefined;
  password: string;
  /** On the monotonic clock. Infinity if it does not expire. */
  expiresAt: number;
}

/** Half of the life that is left, so that there is time to try again. */
export function renewalTimeOf({ expiresAt }: Login): number {
  const now = performance.now();
  const leftMs = expiresAt - now;
  return now + (leftMs > 0 ? Math.max(leftMs / 2, MIN_RENEWAL_MS) : OVERDUE_RENEWAL_MS);
}

export const sendLogin = (redis: Redis, { username, password }: Login): Promise<unknown> =>
  username ? redis.auth(username, password) : redis.auth(password);

/** No error quotes the answer. */
function toLogin(answer: unknown, usualName: string | undefined): Login | RedisMqError {
  const { username, password, expiresAt } = Object(answer) as Record<string, unknown>;
  const name = username ?? usualName ?? '';
  if (typeof password !== 'string' || password === '' || typeof name !== 'string') {
    return invalid('credentials', 'must give { username?, password }, as text that is not empty');
  }
  const time = (expiresAt ?? Infinity) === Infinity ? Infinity : +new Date(expiresAt as Date);
  if (Number.isNaN(time) || time < EARLIEST_EXPIRY) {
    return invalid('credentials', 'must give "expiresAt" as a Date or in milliseconds since 1970');
  }
  const leftMs = time - Date.now();
  return { username: name || undefined, password, expiresAt: performance.now() + leftMs };
}

/** Asks the user's `credentials` function. Connections that ask at the same time share one call. */
export class Credentials {
  /** Once it has been, a refused password is more likely late than wrong. */
  wasAccepted = false;
  /** Why the last call gave no login. */
  failure: RedisMqError | undefined;
  private latest: { login: Login; renewAt: number } | undefined;
  private asking: Promise<Login> | undefined;
  private askedAt = 0;
  /** How long the last answer took. An outage is not blamed on a function that is as slow as ever. */
  private tookMs = 0;
  private answer: ((login: Login | RedisMqError) => void) | undefined;

  /** `username` is the connection's own, for an answer that has none. */
  constructor(
    private readonly source: () => RedisMqCredentials | Promise<RedisMqCredentials>,
    private readonly username: string | undefined,
  ) {}

  /** Why there is no login just now. */
  get obstacle(): RedisMqError | undefined {
    const isSlow = this.asking && performance.now() - this.askedAt > 2 * this.tookMs + SLOW_MS;
    return this.failure ?? (isSlow ? this.silence() : undefined);
  }

  ask(): Promise<Login> {
    return (this.asking ??= this.call().finally(() => (this.asking = undefined)));
  }

  /** For connections that last a moment and come often: the last answer, while it is fresh. */
  reuse(): Promise<Login> {
    const { latest } = this;
    const isFresh = latest !== undefined && performance.now() < latest.renewAt;
    return isFresh ? Promise.resolve(latest.login) : this.ask();
  }

  /** Makes `reuse` ask. */
  expire(): void {
    if (this.latest) this.latest.renewAt = -Infinity;
  }

  private async call(): Promise<Login> {
    this.askedAt = performance.now();
    const answered = new Promise<Login | RedisMqError>((resolve) => {
      this.answer = resolve;
      Promise.resolve()
        .then(async () => toLogin(await this.source(), this.username))
        // An answer that comes too late serves whoever asks then, so a slow function still works.
        .then(
          (login) => this.answer?.(login),
          (error: unknown) => resolve(this.failureFrom(error)),
        );
    });
    const onLate = (): Promise<RedisMqError> => Promise.resolve(this.silence());
    const login = await withTimeout(ANSWER_LIMIT_MS, answered, onLate, false);
    if (login instanceof RedisMqError) throw (this.failure = login);
    this.failure = undefined;
    this.tookMs = performance.now() - this.askedAt;
    this.latest = { login, renewAt: renewalTimeOf(login) };
    return login;
  }

  private silence(): RedisMqError {
    return new Refusal('Cannot log in to Redis: the function in "credentials" has not answered.');
  }

  /** The error itself is left out: an HTTP client's holds its request, with the secrets in it. */
  private failureFrom(error: unknown): RedisMqError {
    const { message } = Object(error) as { message?: unknown };
    const said = typeof (message ?? error) === 'string' ? messageOf(error) : 'no reason given';
    const reason = this.latest ? said.replaceAll(this.latest.login.password, '***') : said;
    return new Refusal(`Cannot log in to Redis: the function in "credentials" failed. (${reason})`);
  }
}
