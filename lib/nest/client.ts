import { Logger } from '@nestjs/common';
import { ClientProxy } from '@nestjs/microservices';
import type { MsPattern, ReadPacket, WritePacket } from '@nestjs/microservices';
import { lastValueFrom, Observable } from 'rxjs';
import { messageOf, RedisMqError } from '../core/errors.js';
import { Events } from '../core/events.js';
import type { RedisMqClientEvents, RedisMqStatus, Reporting } from '../core/events.js';
import type { RedisMqInstrumentation, RedisMqSending } from '../core/instrumentation.js';
import { Log } from '../core/log.js';
import type { IncomingReply } from '../core/message.js';
import type { Broker } from '../core/mode.js';
import type { Numeric, RedisMqCommonOptions, RedisMqConfirmOptions } from '../core/options.js';
import { clientSettings } from '../setup/settings.js';
import { ignore } from '../core/timing.js';
import { Producer } from '../producer/producer.js';
import { Requests } from '../producer/requests.js';
import type { ReplyPacket } from '../producer/requests.js';
import { createBroker } from '../setup/broker.js';
import { Emission } from './emission.js';
import { toRoute } from '../core/patterns.js';
import { cancelDelayed } from '../features/delay/index.js';
import { encode } from '../producer/encoding.js';
import type { Encoding, Packet } from '../producer/encoding.js';
import { openClients } from './signals.js';

/** The longest that `close()` waits for a Redis that is down. */
const MAX_FLUSH_MS = 10_000;

/** The options of {@link RedisMqClient}. */
export interface RedisMqClientOptions extends RedisMqCommonOptions {
  /**
   * The deadline of each `emit` and `send`, outages included.
   * @defaultValue 30 000
   */
  timeoutMs?: Numeric | undefined;
  /**
   * A second `emit` with the same `setId` within this time stores nothing.
   * @defaultValue 1 hour
   */
  dedupeWindowMs?: Numeric | undefined;
  /**
   * How much may wait for Redis during an outage; past it, `emit` and `send` fail at once. While Redis
   * takes messages, a burst may be eight times this.
   * @defaultValue 64 MiB
   */
  maxBufferBytes?: Numeric | undefined;
  /**
   * Wait for replicas or the disk before confirming.
   * @defaultValue none
   */
  confirm?: RedisMqConfirmOptions | undefined;
  /**
   * Traces and metrics; see `nestjs-redis-mq/otel`.
   * @defaultValue none
   */
  instrumentation?: RedisMqInstrumentation | undefined;
}

interface Connection {
  broker: Broker;
  producer: Producer;
  requests: Requests;
  /** Whether a message has been given to it. */
  isUsed: boolean;
}

type OnResult = ReturnType<RedisMqInstrumentation['sending']>;

/** Sends events and requests through Redis. Give it to `ClientsModule` as the `customClass`. */
export class RedisMqClient extends ClientProxy<RedisMqClientEvents> {
  private readonly settings: ReturnType<typeof clientSettings>;
  private readonly encoding: Encoding;
  private readonly reporting: Reporting;
  private readonly instrumentation: RedisMqInstrumentation | undefined;
  private readonly replyDeserializer: { deserialize(value: unknown): unknown } | undefined;
  private readonly normalize = (pattern: MsPattern): string => this.normalizePattern(pattern);
  private connection: Connection | undefined;
  private closed: Promise<unknown> = Promise.resolve();
  private deserialized: Promise<void> = Promise.resolve();

  constructor(options: RedisMqClientOptions = {}) {
    super();
    this.settings = clientSettings(options);
    this.encoding = { ...this.settings, serializer: options.serializer };
    this.replyDeserializer = options.deserializer;
    this.instrumentation = options.instrumentation;
    const log = new Log(new Logger(RedisMqClient.name));
    this.reporting = { log, events: new Events(log) };
  }

  /** The state of the connection, and each change to it. */
  // Not ClientProxy's type parameter, with which `customClass` would reject this class.
  override get status(): Observable<RedisMqStatus> {
    return super.status as Observable<RedisMqStatus>;
  }

  /** Connects now, and rejects if that fails. Otherwise the first `emit` or `send` connects. */
  async connect(): Promise<void> {
    const connection = this.open();
    try {
      await connection.broker.connect();
    } catch (error) {
      // Messages that are waiting keep trying until their deadline.
      if (!connection.isUsed && this.connection === connection) await this.close();
      throw error;
    }
  }

  /** Flushes the messages it holds, then disconnects. Using the client again reconnects it. */
  async close(): Promise<void> {
    const { connection } = this;
    this.connection = undefined;
    openClients.delete(this);
    if (connection) this.closed = Promise.all([this.closed, disconnect(connection)]);
    await this.closed;
  }

  /** Sends an event at once. Emits its id when Redis has it, then completes. */
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- Nest's signature
  override emit<Result = string, Input = unknown>(
    pattern: unknown,
    data: Input,
  ): Observable<Result> {
    const emission = new Emission(this.reporting.log);
    try {
      const route = toRoute(pattern, this.normalize);
      const packet = this.packetOf(pattern, data);
      emission.onResult = this.instrument(route, 'emit', packet);
      const { message, needs } = encode(packet, this.encoding);
      this.use().producer.add(route, message, needs, emission);
    } catch (error) {
      emission.failed(error instanceof Object ? (error as Error) : new Error(messageOf(error)));
    }
    return emission as Observable<unknown> as Observable<Result>;
  }

  /** Sends a request on each subscription, and emits every value that its handler gives. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any, @typescript-eslint/no-unnecessary-type-parameters -- Nest's signature
  override send<Result = any, Input = unknown>(pattern: unknown, data: Input): Observable<Result> {
    return new Observable<Result>((subscriber) =>
      this.publish(this.packetOf(pattern, data), this.createObserver(subscriber)),
    );
  }

  /** Removes a delayed message. Resolves to `false` if none with this id is waiting. */
  async cancel(pattern: unknown, id: string | number | bigint): Promise<boolean> {
    return cancelDelayed(this.use().producer, toRoute(pattern, this.normalize), String(id));
  }

  /** Listens to the connection. */
  override on<Name extends keyof RedisMqClientEvents>(
    event: Name,
    listener: RedisMqClientEvents[Name],
  ): void {
    this.reporting.events.on(event, listener);
  }

  /** The ioredis `Redis` or `Cluster` in use. Never block on it or close it. */
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- Nest's signature
  unwrap<Client>(): Client {
    if (this.connection) return this.connection.broker.unwrap() as Client;
    throw new RedisMqError('CLOSED', 'The client has no connection. Call connect() first.');
  }

  protected publish(packet: Packet, callback: (packet: WritePacket) => void): () => void {
    const route = toRoute(packet.pattern, this.normalize);
    const { requests } = this.use();
    const id = (packet.id = requests.newId());
    const onResult = this.instrument(route, 'send', packet);
    let error: unknown;
    const onPacket = (reply: ReplyPacket): void => {
      error = reply.err;
      callback(reply as WritePacket);
    };
    let cancel = ignore;
    try {
      const { message, needs } = encode(packet, this.encoding);
      cancel = requests.send(
        id,
        route,
        message,
        needs,
        onResult ? onPacket : (callback as typeof onPacket),
      );
    } catch (err) {
      onPacket({ err });
    }
    if (onResult === undefined) return cancel;
    return () => {
      cancel();
      onResult({ error });
    };
  }

  protected dispatchEvent<Result>({ pattern, data }: ReadPacket<unknown>): Promise<Result> {
    return lastValueFrom(this.emit<Result>(pattern, data));
  }

  private packetOf(pattern: unknown, data: unknown): Packet {
    const packet = { pattern, data };
    this.onDispatchHook?.(packet);
    return packet;
  }

  private instrument(
    pattern: string,
    operation: RedisMqSending['operation'],
    packet: Packet,
  ): OnResult | undefined {
    if (this.instrumentation === undefined) return undefined;
    const headers = { ...packet.metadata };
    const onResult = this.instrumentation.sending({ pattern, operation, headers });
    if (Object.keys(headers).length > 0) packet.metadata = headers;
    return onResult;
  }

  private use(): Connection {
    const connection = this.open();
    connection.isUsed = true;
    return connection;
  }

  private open(): Connection {
    if (this.connection) return this.connection;
    const broker = createBroker(this.settings, this.reporting, (status) =>
      this._status$.next(status),
    );
    openClients.add(this);
    const producer = new Producer(broker, this.settings, (reply) => this.onReply(requests, reply));
    const requests = new Requests(producer, this.settings.timeoutMs);
    return (this.connection = { broker, producer, requests, isUsed: false });
  }

  private onReply(requests: Requests, reply: IncomingReply): void {
    const deliver = (value: unknown): void => {
      const packet = Object(value) as ReplyPacket & { id?: string };
      reply.requestId ??= packet.id;
      requests.receive(reply, packet);
    };
    const { replyDeserializer } = this;
    if (replyDeserializer === undefined) {
      deliver(reply.packet);
      return;
    }
    const { requestId: id, packet } = reply;
    // Without a serializer on the server, the packet travels beside its id rather than holding it.
    const isBare =
      typeof packet === 'object' &&
      packet !== null &&
      ('response' in packet || 'isDisposed' in packet);
    const given = isBare && id !== undefined ? { id, ...packet } : packet;
    // One at a time, since the deserializer may be async and Nest's own replies have no index.
    this.deserialized = this.deserialized
      .then(() => replyDeserializer.deserialize(given))
      .then(deliver, (err: unknown) => {
        if (reply.requestId !== undefined) {
          deliver({ err });
          return;
        }
        this.reporting.log.once('error', 'The deserializer failed on a reply, which was dropped.');
      });
  }
}

async function disconnect({ broker, producer, requests }: Connection): Promise<void> {
  await producer.close(MAX_FLUSH_MS);
  requests.close();
  await broker.close();
}
