import type { LoggerService, ModuleMetadata } from '@nestjs/common';
import type { ClientProxy } from '@nestjs/microservices';
import { RedisMqAdmin, RedisMqClient } from 'nestjs-redis-mq';
import type {
  RedisMqAdminOptions,
  RedisMqClientOptions,
  RedisMqHandlerOptions,
  RedisMqServerOptions,
} from 'nestjs-redis-mq';
import { createService, onEvent } from './app.js';
import type { Method, Service } from './app.js';
import { Child } from './child.js';
import type { ConsumerSetup } from './child.js';
import { QUEUE } from './constants.js';
import { emitAll } from './messages.js';
import { startProxy } from './proxy.js';
import { startRedis } from './redis-server.js';
import type { RedisServer, RedisServerOptions } from './redis-server.js';
import { survey } from './survey.js';
import { ascending, valuesOf } from './values.js';
import { deferred, Recorder, until } from './wait.js';

/** A Nest logger that records the transport's warnings and errors in the harness of `owner`. */
export function loggerInto(owner: () => Harness | undefined): LoggerService {
  const record = (message: unknown, ...rest: unknown[]) => {
    const [harness, source, line] = [owner(), String(rest.at(-1)), String(message)];
    if (source.startsWith('RedisMq')) harness?.logs.push(line);
    if (source === 'RedisMqServer') harness?.serverLogs.push(line);
    if (source === 'RedisMqClient') harness?.clientLogs.push(line);
  };
  return { log: () => {}, warn: record, error: record };
}

/** All that a test starts, which `end()` closes. `World` and `scenario` supply its Redis. */
export abstract class Harness {
  abstract readonly logger: LoggerService;
  redis!: RedisServer;
  /** What servers, clients and admins connect to, unless they are given something else. */
  connection: RedisMqClientOptions['connection'];
  /** The warnings and errors that the transport has logged in this test. */
  logs = new Recorder<string>();
  serverLogs = new Recorder<string>();
  clientLogs = new Recorder<string>();
  private readonly cleanups: (() => unknown)[] = [];
  private readonly gates: (() => void)[] = [];
  private shared: { client?: RedisMqClient; admin?: RedisMqAdmin } = {};

  /** `defaults` go to every server and client. */
  constructor(private readonly defaults: Pick<RedisMqClientOptions, 'mode'> = {}) {}

  get mode() {
    return this.defaults.mode ?? 'streams';
  }

  get isStored() {
    return this.mode !== 'pubsub';
  }

  /** The test's client with default options. */
  get bus() {
    return (this.shared.client ??= this.client());
  }

  /** The test's admin, which `drained()` and `deadLetters()` ask. */
  get operator() {
    return (this.shared.admin ??= this.admin(this.defaults));
  }

  set operator(admin: RedisMqAdmin) {
    this.shared.admin = admin;
  }

  /** Runs after the test, latest first. */
  defer(cleanup: () => unknown) {
    this.cleanups.push(cleanup);
  }

  async end() {
    try {
      for (const cleanup of this.cleanups.splice(0).reverse()) {
        for (const open of this.gates.splice(0)) open();
        await cleanup();
      }
    } finally {
      this.shared = {};
    }
  }

  /** Holds handlers up until the test resolves it, or ends. */
  gate() {
    const gate = deferred();
    this.gates.push(gate.resolve);
    return gate;
  }

  async startRedis(options?: RedisServerOptions) {
    const redis = await startRedis(options);
    this.defer(() => redis.stop());
    return redis;
  }

  async stoppedRedis(options?: RedisServerOptions) {
    const redis = await this.startRedis(options);
    await redis.shutdown();
    return redis;
  }

  async proxy() {
    const proxy = await startProxy(this.redis.port);
    this.defer(() => proxy.close());
    return proxy;
  }

  /** A service of group "test" that is not yet listening. */
  async create(methods: Method[], options?: RedisMqServerOptions, metadata?: ModuleMetadata) {
    const service = await createService(
      this.serverOptions(options),
      methods,
      metadata,
      this.logger,
    );
    this.defer(() => service.app.close());
    return service;
  }

  async serve(...args: Parameters<Harness['create']>): Promise<Service> {
    const service = await this.create(...args);
    await service.app.listen();
    return service;
  }

  /** Serves "job" with a handler that only records its payloads. */
  async consume(options?: RedisMqServerOptions, extras?: RedisMqHandlerOptions) {
    const seen = new Recorder<any>();
    const service = await this.serve([onEvent('job', (data) => seen.push(data), extras)], options);
    return { seen, ...service };
  }

  /** Serves "job" in a process of its own. */
  async spawn(setup: ConsumerSetup = {}) {
    const options = this.serverOptions(setup.options);
    const child = new Child(new URL('consumer.mjs', import.meta.url), { ...setup, options });
    this.defer(() => child.end());
    await child.ready;
    return child;
  }

  client(options: RedisMqClientOptions = {}) {
    const client = new RedisMqClient({ connection: this.connection, ...this.defaults, ...options });
    this.defer(() => client.close());
    return client;
  }

  admin(options: RedisMqAdminOptions = {}) {
    const admin = new RedisMqAdmin({ connection: this.connection, ...options });
    this.defer(() => admin.close());
    return admin;
  }

  emit(pattern: unknown, ...payloads: unknown[]) {
    return emitAll(this.bus, pattern, payloads);
  }

  emitJobs(payloads: unknown[], client = this.bus) {
    return emitAll(client, QUEUE.pattern, payloads);
  }

  /** Resolves with every value of the reply. */
  send(pattern: unknown, data: unknown = {}, client: ClientProxy = this.bus) {
    return valuesOf(client.send(pattern, data));
  }

  /** Writes as another program would: a field of a stream entry, or the bare value. */
  writeForeign(pattern: string, value: string | Buffer) {
    const { client } = this.redis;
    if (this.mode === 'streams') return client.xadd(pattern, '*', 'value', value);
    return this.mode === 'list' ? client.lpush(pattern, value) : client.publish(pattern, value);
  }

  /** How many messages each consumer of the group has taken and not yet settled. */
  async held(pattern: string, group = 'test'): Promise<number[]> {
    const { held } = await survey(this.redis.client, pattern, group);
    return ascending(Object.values(held));
  }

  /** How many messages the group has yet to finish, wherever they wait. */
  async owed(pattern: string, group = 'test'): Promise<number> {
    return (await survey(this.redis.client, pattern, group)).owed;
  }

  /** Waits until the group has exactly `count` messages left to finish. */
  async owes(pattern: string, count: number, group = 'test') {
    await until(async () => (await this.owed(pattern, group)) === count, {
      what: `group ${group} to have ${count} messages of ${pattern} left`,
    });
  }

  /** After this, nothing that was emitted can run again, so a test may count the runs. */
  async finish(pattern: string, ...services: Service[]) {
    if (this.isStored) await this.owes(pattern, 0);
    await Promise.all(services.map(({ app }) => app.close()));
  }

  /** Resolves when the group owes nothing more, so that no duplicate can still come. */
  async drained(queue = QUEUE, timeoutMs = 40_000) {
    await this.operator.drained({ ...queue, timeoutMs });
  }

  async deadLetters(queue = QUEUE) {
    return (await this.operator.deadLetters(queue)).items;
  }

  private serverOptions(options?: RedisMqServerOptions): RedisMqServerOptions {
    return { connection: this.connection, group: QUEUE.group, ...this.defaults, ...options };
  }
}
