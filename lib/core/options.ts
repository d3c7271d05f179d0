/** The Redis structure that carries the messages. */
export type RedisMqMode = 'streams' | 'list' | 'pubsub';

/**
 * Where Redis is: a `redis:` or `rediss:` URL, ioredis options (Sentinel too), or an ioredis `Redis`
 * or `Cluster`. An instance only serves as a template; it is never used or closed.
 */
export type RedisMqConnection = string | object;

/** What the function in `credentials` gives. */
export interface RedisMqCredentials {
  /** @defaultValue the user in `connection` */
  username?: string | undefined;
  password: string;
  /** A Date, or milliseconds since 1970. Open connections log in anew before then. */
  expiresAt?: Date | number | undefined;
}

/** A number, or its text as the environment gives it. */
export type Numeric = number | string;

/** Whether a failure is worth retrying, given what was thrown. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as in a catch clause that the user types
export type RetryRule = (error: any) => boolean;

/** Options that the server, the client and the admin share. */
export interface RedisMqCommonOptions {
  /** @defaultValue `'redis://127.0.0.1:6379'` */
  connection?: RedisMqConnection | undefined;
  /**
   * For a password that changes, such as a token. It is asked at every connect, and before `expiresAt`.
   * @defaultValue the login in `connection`
   */
  credentials?: (() => RedisMqCredentials | Promise<RedisMqCredentials>) | undefined;
  /** @defaultValue `'streams'` */
  mode?: RedisMqMode | undefined;
  /**
   * Modes to use, in order, when Redis lacks or forbids the commands of `mode`.
   * @defaultValue none
   */
  fallback?: readonly RedisMqMode[] | undefined;
  /**
   * A pattern's key or channel is `prefix + pattern`.
   * @defaultValue `''`
   */
  prefix?: string | undefined;
  /**
   * Nest's hook for outgoing packets. A Buffer that it returns is stored as bytes, all else as JSON.
   * @defaultValue JSON
   */
  serializer?: { serialize(value: never, options?: never): unknown } | undefined;
  /**
   * Nest's hook for incoming packets.
   * @defaultValue JSON
   */
  deserializer?: { deserialize(value: never, options?: never): unknown } | undefined;
  /**
   * A larger message is refused, or becomes a dead letter if another producer wrote it.
   * @defaultValue 16 MiB
   */
  maxMessageBytes?: Numeric | undefined;
  /**
   * Accept a Redis that may evict any key: one with an `allkeys-*` policy, or a host's own.
   * @defaultValue `false`
   */
  allowEviction?: boolean | undefined;
  /**
   * How long `listen()` and `connect()` wait for a Redis that is not up yet.
   * @defaultValue 10 000
   */
  startTimeoutMs?: Numeric | undefined;
}

/** Options that can be set for the whole server and, in a decorator's extras, for one handler. */
export interface RedisMqConsumeOptions {
  /**
   * Handlers running at once, per pattern and process.
   * @defaultValue 32
   */
  concurrency?: Numeric | undefined;
  /**
   * Exponential backoff with jitter. `attempts` counts the first. `when` says whether an error is
   * worth retrying; without it, all are but a 400, a 422 and a guard's refusal.
   * @defaultValue `{ attempts: 10, initialMs: 1000, maxMs: 300_000 }`
   */
  retry?:
    { attempts?: Numeric; initialMs?: Numeric; maxMs?: Numeric; when?: RetryRule } | undefined;
  /**
   * Aborts the context's signal and counts as a failure.
   * @defaultValue none
   */
  timeoutMs?: Numeric | undefined;
  /**
   * With every slot taken and none freed for this long, the queue is reported as stalled.
   * @defaultValue 5 minutes
   */
  stalledAfterMs?: Numeric | undefined;
  /**
   * Where a new group begins.
   * @defaultValue `'oldest'`
   */
  startFrom?: 'oldest' | 'newest' | undefined;
  /**
   * How much finished history a stream keeps. Where groups differ, the most generous wins.
   * @defaultValue `{ maxAgeMs: 86_400_000, maxLength: 100_000 }`
   */
  retention?: { maxAgeMs?: Numeric; maxLength?: Numeric } | undefined;
}

/** The extras of `@EventPattern` and `@MessagePattern`. */
export interface RedisMqHandlerOptions extends RedisMqConsumeOptions {
  /**
   * One at a time and in publish order per key, across replicas. `true` uses the record's key;
   * `by` names a field of the payload, or a dotted path. Messages with no key share one.
   * @defaultValue `false`
   */
  ordered?: boolean | { by: string } | undefined;
  /**
   * A message id, or the field or dotted path `by`, that the group has finished within `windowMs`
   * (24 hours) is not run again.
   * @defaultValue `false`
   */
  idempotent?: boolean | { by?: string; windowMs?: Numeric } | undefined;
  /**
   * At most `max` starts in any `perMs`, for the whole group.
   * @defaultValue none
   */
  rateLimit?: { max: Numeric; perMs: Numeric } | undefined;
  /**
   * The handler gets an array of up to `size` payloads, gathered for at most `waitMs`.
   * @defaultValue none
   */
  batch?: { size: Numeric; waitMs: Numeric } | undefined;
}

/** How many copies of a write Redis must have before an `emit` or a forward counts as stored. */
export interface RedisMqConfirmOptions {
  /**
   * Replicas that must have the write.
   * @defaultValue 0
   */
  replicas?: Numeric | undefined;
  /**
   * Wait until the append-only file is on disk. Needs Redis 7.2 or Valkey.
   * @defaultValue `false`
   */
  fsync?: boolean | undefined;
}

/** How a record is to be sent; see `RedisMqRecordBuilder`. */
export interface RedisMqRecordOptions {
  /** From `setId`. */
  id?: string | undefined;
  /** From `setKey`. */
  key?: string | undefined;
  /** From `setHeaders`. */
  headers?: Record<string, string> | undefined;
  /** From `setDelay`. */
  delayMs?: number | undefined;
  /** From `setDeliverAt`, in milliseconds since 1970. */
  deliverAt?: number | undefined;
  /** From `setTtl`. */
  ttlMs?: number | undefined;
  /** From `setFlat`. */
  isFlat?: boolean | undefined;
}
