import { Redis } from 'ioredis';
import type { RedisOptions } from 'ioredis';
import type { Log } from '../core/log.js';
import type { Credentials } from './credentials.js';
import { translate } from './failures.js';
import { TokenClient } from './token-client.js';

export const SILENCE_MS = 4000;

// Short, because peers take a consumer for dead that stays away for about three seconds.
export const reconnectDelay = (tries: number): number =>
  Math.min(tries * 50, 400) + Math.floor(Math.random() * 100);

/** What a Link relies on. These override the user's options. */
export const REQUIRED = {
  lazyConnect: true,
  keyPrefix: '',
  protocol: 2,
  replyMapping: 'legacy',
  stringNumbers: false,
  enableAutoPipelining: false,
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  autoResubscribe: false,
  // Rejects the commands in flight as soon as the connection drops, in ioredis 5 too.
  maxRetriesPerRequest: 0,
  commandTimeout: undefined,
  socketTimeout: undefined,
  blockingTimeout: undefined,
  disconnectTimeout: 200,
  maxLoadingRetryTime: 250,
  failoverDetector: true,
  retryStrategy: reconnectDelay,
  sentinelRetryStrategy: reconnectDelay,
  sentinelReconnectStrategy: () => 1000,
} as const;

/** RESP3 lets a subscriber log in anew without losing its subscriptions. ioredis 5 ignores this. */
const RENEWING_SUBSCRIBER = { protocol: 3, maintNotifications: 'disabled' } as const;

/** Makes the ioredis clients that Links use. */
export class Clients {
  constructor(
    private readonly credentials: Credentials | undefined,
    private readonly log: Log,
  ) {}

  /** The client is not yet connected. */
  create(given: RedisOptions, address: string, subscribes: boolean): Redis {
    const { credentials } = this;
    const isDefault = given.connectTimeout === undefined || given.connectTimeout === 10_000;
    // A primary that was demoted answers READONLY, and a new connection finds its successor. A login
    // that has run out is likewise replaced.
    const cured = credentials ? /READONLY|^NOAUTH/ : /READONLY/;
    const options = {
      sentinelCommandTimeout: SILENCE_MS,
      ...given,
      ...REQUIRED,
      ...(credentials && subscribes && RENEWING_SUBSCRIBER),
      // Without the check, ioredis 5 is ready before it knows whether SELECT has failed.
      enableReadyCheck: given.db ? true : given.enableReadyCheck,
      connectTimeout: isDefault ? SILENCE_MS : given.connectTimeout,
      // Saying so for every refused command would pile up listeners on the socket.
      reconnectOnError: ({ message }: Error) => cured.test(message) && !redis.stream.writableEnded,
    };
    const report = (error: unknown): void => {
      const line = `The login could not be renewed, and will be tried again. ${translate(error, address).message}`;
      this.log.once('warn', line, 'renewal');
    };
    const redis: Redis = credentials
      ? new TokenClient(options, credentials, reconnectDelay, report)
      : new Redis(options);
    return redis;
  }
}
