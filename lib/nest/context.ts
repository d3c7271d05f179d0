import { BaseRpcContext } from '@nestjs/microservices';
import type { Headers } from '../core/message.js';
import type { QueueSettings } from '../core/settings.js';
import type { Job, Jobs, Task } from '../consumer/job.js';

/** @internal An error on its way to Nest's filters. */
export interface Thrown {
  error: unknown;
  /** A guard or a pipe threw it. */
  isFromCheck?: boolean;
  /** Its filter returned `EMPTY`. */
  isAcknowledged?: boolean;
}

/** @internal What a context needs of the handler call that it belongs to. */
export interface ContextHost {
  readonly task: Task;
  readonly settings: QueueSettings;
  thrown: Thrown | undefined;
  intercepted: Promise<unknown> | undefined;
  forward(jobs: Jobs, pattern: unknown, data: unknown): void;
}

const NO_HEADERS: Readonly<Headers> = Object.freeze({});

/** What `@Ctx()` gives a handler. For a `batch` handler it describes the first item. */
export class RedisMqContext extends BaseRpcContext<readonly [pattern: string]> {
  // Private to the language, so that logging a context does not print the consumer and its payloads.
  readonly #host: ContextHost;
  readonly #jobs: Jobs;
  readonly #job: Job;

  /** @internal */
  constructor(args: readonly [string], host: ContextHost, jobs: Jobs) {
    super(args);
    this.#host = host;
    this.#jobs = jobs;
    this.#job = jobs[0];
  }

  /** @internal Keeps and returns the first error given for a context: the one its handler threw. */
  static noteThrown(context: RedisMqContext, error: unknown): Thrown {
    return (context.#host.thrown ??= { error });
  }

  /** @internal */
  static noteIntercepted(context: RedisMqContext, call: Promise<unknown>): void {
    context.#host.intercepted = call;
  }

  /** The handler's pattern; an object pattern as Nest's JSON text. */
  getPattern(): string {
    return this.args[0];
  }

  /** The id that `emit` returned. It is the same on every redelivery. */
  getId(): string {
    return this.#job.message.id;
  }

  /** The key from `setKey`, if any. */
  getKey(): string | undefined {
    return this.#job.message.key;
  }

  /** The headers from `setHeaders`, together with any metadata from Nest's dispatch hook. */
  getHeaders(): Readonly<Record<string, string>> {
    return this.#job.message.headers ?? NO_HEADERS;
  }

  /** The headers under Nest's name for them, or `undefined` if there are none. */
  getMetadata(): Readonly<Record<string, string>> | undefined {
    return this.#job.message.headers;
  }

  /** 1, plus one for each time that the handler has failed on this message. */
  getAttempt(): number {
    return this.#job.delivery.failures + 1;
  }

  /** The server's `group`; `''` for Pub/Sub without one. */
  getGroup(): string {
    return this.#host.settings.group;
  }

  /**
   * Aborts on `timeoutMs`, when the lease is lost, when `gracePeriod` ends, and when the caller of a
   * request has gone. Its reason is a `RedisMqError`.
   */
  getSignal(): AbortSignal {
    return this.#host.task.signal;
  }

  /** In Pub/Sub, the channel that the message was published on, which a glob does not tell. */
  getChannel(): string | undefined {
    return this.#job.message.channel;
  }

  /** For a `batch` handler, a context for each payload, in the same order. Otherwise just one. */
  getBatch(): RedisMqContext[] {
    return this.#jobs.map((job) => new RedisMqContext(this.args, this.#host, [job]));
  }

  /**
   * Emits `data`, or a record, if the handler succeeds: before the ACK, and once even if this message
   * is delivered again. This message's key and headers go with it.
   */
  forward(pattern: unknown, data: unknown): void {
    this.#host.forward(this.#jobs, pattern, data);
  }
}
