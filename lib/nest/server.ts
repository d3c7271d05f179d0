import { Logger } from '@nestjs/common';
import type { INestApplicationContext } from '@nestjs/common';
import { Server } from '@nestjs/microservices';
import type {
  CustomTransportStrategy,
  MessageHandler,
  MsPattern,
  Transport,
} from '@nestjs/microservices';
import { RedisMqError } from '../core/errors.js';
import { Events } from '../core/events.js';
import type { RedisMqServerEvents, RedisMqStatus, Reporting } from '../core/events.js';
import type { RedisMqInstrumentation } from '../core/instrumentation.js';
import { Log } from '../core/log.js';
import type {
  Numeric,
  RedisMqCommonOptions,
  RedisMqConfirmOptions,
  RedisMqConsumeOptions,
} from '../core/options.js';
import { serverSettings } from '../setup/settings.js';
import type { ServerSettings } from '../setup/settings.js';
import { ignore } from '../core/timing.js';
import { Consumer } from '../consumer/consumer.js';
import { createBroker } from '../setup/broker.js';
import type { RedisMqContext } from './context.js';
import type { Pipeline } from './endpoint.js';
import type { Declared } from './handlers.js';
import { toRoute } from '../core/patterns.js';
import { Producer } from '../producer/producer.js';
import { applicationOf, onAttached, otherCopyOf, patchFailure } from './patches/application.js';
import type { Application } from './patches/application.js';
import { observePipeline } from './patches/pipeline.js';
import type { HandlerFactory } from './patches/pipeline.js';
import { bindingsOf } from './bindings.js';
import { closeOnSignals } from './signals.js';

/** The server's transport id. In a decorator, it keeps a handler from other transports. */
export const REDIS_MQ: symbol = Symbol.for('nestjs-redis-mq');

/** The options of {@link RedisMqServer}. */
export interface RedisMqServerOptions extends RedisMqCommonOptions, RedisMqConsumeOptions {
  /**
   * The service's name. Every group gets every event, and its replicas share the work. Required,
   * except for Pub/Sub.
   */
  group?: string | undefined;
  /**
   * How long a consumer that is connected but silent keeps its messages.
   * @defaultValue 30 000
   */
  leaseMs?: Numeric | undefined;
  /**
   * How many milliseconds `close()` waits for running handlers.
   * @defaultValue 10 000
   */
  gracePeriod?: Numeric | undefined;
  /**
   * Wait for replicas or the disk before a forward counts as stored.
   * @defaultValue none
   */
  confirm?: RedisMqConfirmOptions | undefined;
  /**
   * Traces and metrics; see `nestjs-redis-mq/otel`.
   * @defaultValue none
   */
  instrumentation?: RedisMqInstrumentation | undefined;
}

/** What {@link RedisMqServer.getState} returns. */
export interface RedisMqServerState {
  status: RedisMqStatus;
  /** Why it is reconnecting. */
  error?: string;
  /** Each pattern that is consumed. */
  queues: {
    pattern: string;
    group: string;
    /** Why it cannot be read just now. */
    error: string | undefined;
    /** For how long every slot has been taken with none freed, once that passes `stalledAfterMs`. */
    stalledForMs: number | undefined;
  }[];
}

type TransportId = Transport | symbol;

/** Runs `@EventPattern` and `@MessagePattern` handlers on Redis. Give it to Nest as the `strategy`. */
export class RedisMqServer
  extends Server<RedisMqServerEvents, RedisMqStatus>
  implements CustomTransportStrategy
{
  // Without an id, Nest would give this server the handlers of other transports too.
  override transportId: TransportId = REDIS_MQ;
  /** Tells Nest that this transport reports failed event handlers itself. */
  override readonly propagatesEventHandlerErrors: boolean = true;
  private readonly settings: ServerSettings;
  private readonly reporting: Reporting;
  private readonly pipeline: Pipeline;
  private readonly declared: Declared[] = [];
  private nextHandlerName = '';
  /** Set once Nest has taken this server as a strategy. */
  private application: Application | undefined;
  private attachFailure = patchFailure;
  private stopWatchingSignals = ignore;
  private readonly drain = (): Promise<void> => this.close();
  private consumer: Consumer | undefined;
  private closed: Promise<void> = Promise.resolve();
  private currentStatus: RedisMqStatus = 'disconnected';

  constructor(options: RedisMqServerOptions = {}) {
    super();
    this.settings = serverSettings(options);
    const log = new Log(new Logger(RedisMqServer.name));
    this.reporting = { log, events: new Events(log) };
    this.pipeline = {
      ...(options as Pick<Pipeline, 'serializer' | 'deserializer' | 'instrumentation'>),
      onStart: undefined,
      onEnd: undefined,
      routeOf: (pattern) => toRoute(pattern, (value: MsPattern) => this.normalizePattern(value)),
      log,
    };
    onAttached(this, (app, factory) => this.attach(app, factory));
    options.instrumentation?.observing?.(this);
  }

  /** Called by Nest for each decorated method. */
  override addHandler(
    pattern: unknown,
    handler: MessageHandler,
    isEventHandler = false,
    extras: Record<string, unknown> = {},
  ): void {
    // Only the first goes to Nest, which would chain the others behind it.
    if (!this.messageHandlers.has(this.normalizePattern(pattern as MsPattern)))
      super.addHandler(pattern, handler, isEventHandler, extras);
    Object.assign(handler, { isEventHandler, extras });
    this.declared.push({ pattern, call: handler, name: this.nextHandlerName });
    this.nextHandlerName = '';
  }

  /** Called by Nest to start consuming. */
  listen(callback: (error?: unknown) => void): void {
    this.start().then(() => callback(), callback);
  }

  /**
   * Stops reading, lets running handlers finish within `gracePeriod`, writes their ACKs and hands back
   * what has not started.
   */
  close(): Promise<void> {
    const { consumer } = this;
    this.consumer = undefined;
    if (consumer)
      this.closed = consumer.close(this.settings.gracePeriod).finally(this.stopWatchingSignals);
    return this.closed;
  }

  /**
   * Makes `app` close this server before it destroys any provider. The server does this by itself for
   * the app whose strategy it is.
   */
  drainBeforeShutdown(app: INestApplicationContext): this {
    applicationOf(app).beforeDestroy.add(this.drain);
    return this;
  }

  /** Listens to the connection, and to retries, dead letters and recoveries. */
  on<Name extends keyof RedisMqServerEvents>(
    event: Name,
    listener: RedisMqServerEvents[Name],
  ): this {
    this.reporting.events.on(event, listener);
    return this;
  }

  /** The ioredis `Redis` or `Cluster` in use. Never block on it or close it. */
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- Nest's signature
  unwrap<Client>(): Client {
    if (this.consumer) return this.consumer.broker.unwrap() as Client;
    throw new RedisMqError('CLOSED', 'The server has no connection. Call listen() first.');
  }

  /** The connection's status, and whether each pattern is being read. It asks nothing of Redis. */
  getState(): RedisMqServerState {
    const queues = (this.consumer?.subscriptions ?? []).map(({ settings, failure, executor }) => ({
      pattern: settings.pattern,
      group: settings.group,
      error: failure?.message,
      stalledForMs: executor.stalledForMs,
    }));
    const { currentStatus: status } = this;
    const obstacle = status === 'reconnecting' ? this.consumer?.broker.obstacle : undefined;
    return { status, ...(obstacle && { error: obstacle.message }), queues };
  }

  /** Wraps each handler call. The hook must call `done`, which resolves when the handlers have ended. */
  override setOnProcessingStartHook(
    hook: (
      transportId: TransportId,
      context: RedisMqContext,
      done: () => Promise<unknown>,
    ) => unknown,
  ): void {
    this.pipeline.onStart = (context, done) => hook(this.transportId, context, done);
  }

  /** Runs once after each handler call, however it ended. */
  override setOnProcessingEndHook(
    hook: (transportId: TransportId, context: RedisMqContext) => void,
  ): void {
    this.pipeline.onEnd = (context) => hook(this.transportId, context);
  }

  private attach(app: object, factory: HandlerFactory): void {
    try {
      this.drainBeforeShutdown(app as INestApplicationContext);
      observePipeline(factory, (name) => (this.nextHandlerName = name));
      this.application = applicationOf(app);
    } catch (error) {
      this.attachFailure = error as Error;
    }
  }

  private async start(): Promise<void> {
    if (this.consumer) return;
    const { settings, reporting, application, declared } = this;
    if (this.attachFailure) throw this.attachFailure;
    if (!application && declared.length > 0) throw otherCopyOf('@nestjs/microservices');
    const bindings = bindingsOf(declared, settings, this.pipeline);
    const broker = createBroker(settings, reporting, (status) => {
      this.currentStatus = status;
      this._status$.next(status);
    });
    const producer = new Producer(broker, settings.producing, ignore);
    const consumer = (this.consumer = new Consumer(broker, reporting, producer));
    // A function of its own, since an earlier start may still be draining.
    this.stopWatchingSignals = closeOnSignals(() => this.close());
    try {
      await consumer.open(bindings);
    } catch (error) {
      await (this.consumer === consumer ? this.close() : this.closed);
      throw error;
    }
    void Promise.resolve(application?.ready(reporting.log)).then(() => consumer.start());
  }
}
