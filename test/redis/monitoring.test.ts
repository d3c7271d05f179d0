// What an operator sees while Redis fails over or has a shard down: health, the admin and metrics.
import { expect } from '@jest/globals';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import type { DataPoint } from '@opentelemetry/sdk-metrics';
import { TracerProvider } from '@opentelemetry/sdk-trace';
import type { ReadableSpan } from '@opentelemetry/sdk-trace';
import type { RedisMqConnection } from 'nestjs-redis-mq';
import { RejectMessageException } from 'nestjs-redis-mq';
import { RedisMqHealthIndicator } from 'nestjs-redis-mq/health';
import { RedisMqTelemetry } from 'nestjs-redis-mq/otel';
import {
  emit,
  HOST,
  onEvent,
  Recorder,
  scenario,
  startCluster,
  startSentinel,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

/** One on each shard of a Cluster. */
const PATTERNS = ['a', 'b', 'c'];
const STAGE = { modes: ['streams'], redis: false } as const;
const queue = (pattern: string) => ({ pattern, group: 'test' });

class ReaderOnDemand extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

/** A service with all three kinds of monitoring. Its handlers reject "poison" until it is cured. */
async function monitored(world: Harness, connection: RedisMqConnection) {
  world.connection = connection;
  const [reader, spans, idle] = [
    new ReaderOnDemand(),
    new Recorder<ReadableSpan>(),
    async () => {},
  ];
  const onEnd = (span: ReadableSpan) => spans.push(span);
  const admin = world.admin();
  const instrumentation = new RedisMqTelemetry({
    admin,
    meterProvider: new MeterProvider({ readers: [reader] }),
    tracerProvider: new TracerProvider({
      spanProcessors: [{ onStart() {}, onEnd, forceFlush: idle, shutdown: idle }],
    }),
  });
  let isCured = false;
  const handle = (data: unknown) => {
    if (data === 'poison' && !isCured) throw new RejectMessageException();
  };
  const methods = PATTERNS.map((pattern) => onEvent(pattern, handle));
  const { server } = await world.serve(methods, { instrumentation });
  const indicator = new RedisMqHealthIndicator(server, admin);
  const client = world.client({ instrumentation });
  await emit(client, 'a', 'poison');
  await admin.drained(queue('a'));

  /** Collects, and gives a function that sums the series of a metric that have these values. */
  async function scrape() {
    const { resourceMetrics } = await reader.collect();
    const all = resourceMetrics.scopeMetrics.flatMap(({ metrics }) => metrics);
    return (name: string, ...labels: string[]) =>
      (all.find(({ descriptor }) => descriptor.name === name)?.dataPoints as DataPoint<number>[])
        .filter(({ attributes }) => labels.every((it) => Object.values(attributes).includes(it)))
        .reduce((sum, { value }) => sum + value, 0);
  }
  const health = async (maxDeadLetters = 1) =>
    (await indicator.isHealthy('mq', { maxDeadLetters, timeoutMs: 20_000 })).mq;
  return {
    ...{ admin, client, instrumentation, spans, scrape, health },
    cure: () => (isCured = true),
    freshMetrics: () =>
      until(() => scrape().then((sum) => sum('redis_mq.stats.up') === 1 && sum)) as ReturnType<
        typeof scrape
      >,
    healthWhen: (connection: string) =>
      until(async () => server.getState().status === connection && health()),
  };
}

type Monitored = Awaited<ReturnType<typeof monitored>>;

/** The dead letter from before the outage is still seen by all three, and can be replayed. */
async function expectRecovery({ admin, health, freshMetrics, cure }: Monitored) {
  await until(async () => (await health()).status === 'up');
  expect(await health(0)).toMatchObject({
    status: 'down',
    message: expect.stringContaining('"a" has 1 dead letters'),
  });
  expect((await freshMetrics())('redis_mq.queue.messages', 'a', 'dead')).toBe(1);
  expect((await admin.deadLetters(queue('a'))).items).toMatchObject([{ data: 'poison' }]);

  cure();
  expect(await admin.replay(queue('a'))).toBe(1);
  await admin.drained(queue('a'));
  expect((await freshMetrics())('redis_mq.queue.messages', 'a')).toBe(0);
  await until(async () => (await admin.stats()).every(({ consumers }) => consumers === 1));
  expect(await health(0)).toMatchObject({ status: 'up', connection: 'connected' });
}

const FAILOVERS = {
  async Sentinel(world: Harness) {
    const group = await startSentinel();
    world.defer(() => group.stop());
    return { connection: group.connection, killPrimary: () => group.killPrimary() };
  },
  async Cluster(world: Harness) {
    const cluster = await startCluster();
    world.defer(() => cluster.stop());
    return { connection: cluster.connection(), killPrimary: () => cluster.killPrimary('a') };
  },
};

for (const [name, start] of Object.entries(FAILOVERS)) {
  scenario(
    `health, the admin and telemetry follow a failover of ${name}`,
    async (world) => {
      const { connection, killPrimary } = await start(world);
      const service = await monitored(world, connection);
      const { client, spans, freshMetrics, healthWhen } = service;
      await world.admin().pause(queue('a'));

      const failover = killPrimary();
      expect(await healthWhen('reconnecting')).toMatchObject({ status: 'down' });
      // Both are asked while there is no primary, and wait for the next.
      const patient = world.admin({ timeoutMs: 60_000 });
      const [stats, id] = await Promise.all([
        patient.stats(queue('a')),
        emit(client, 'a', 'during'),
        failover,
      ]);
      expect(stats).toMatchObject([{ dead: 1, paused: true }]);
      expect((await freshMetrics())('redis_mq.queue.messages', 'a', 'waiting')).toBe(1);

      await patient.resume(queue('a'));
      await expectRecovery(service);
      const ofMessage = spans.items.filter(
        (span) => span.attributes['messaging.message.id'] === id,
      );
      expect(ofMessage.map((span) => span.name)).toEqual(['emit a', 'process a']);
      const sum = await freshMetrics();
      expect(sum('messaging.client.sent.messages')).toBe(2);
      expect(sum('redis_mq.handled.messages')).toBe(2);
    },
    STAGE,
  );
}

scenario(
  'health, the admin and telemetry tell of a shard that is down, and serve the others',
  async (world) => {
    const args = ['--cluster-require-full-coverage', 'no'];
    const cluster = await startCluster({ replicas: false, args });
    world.defer(() => cluster.stop());
    const service = await monitored(world, cluster.connection());
    const { admin, client, instrumentation, scrape, healthWhen } = service;
    await service.freshMetrics();
    const shard = await cluster.primaryOf('a');
    await shard.shutdown();

    expect(await healthWhen('reconnecting')).toMatchObject({ status: 'down' });
    await emit(client, 'b', 'meanwhile');
    await admin.drained(queue('b'));
    expect(await admin.stats(queue('b'))).toMatchObject([{ waiting: 0, consumers: 1 }]);

    // Figures that left a shard out would pass for the whole.
    const hasty = world.admin({ timeoutMs: 2000 });
    // Which of the two depends on whether the deadline falls within an attempt to connect.
    const unavailable = { code: expect.stringMatching(/^(UNAVAILABLE|TIMEOUT)$/) };
    const hastyClient = world.client({ instrumentation, timeoutMs: 500 });
    const [findings, sum] = await Promise.all([
      hasty.doctor(),
      expect(emit(hastyClient, 'a', 'refused'))
        .rejects.toMatchObject({ code: 'TIMEOUT' })
        .then(scrape),
      expect(hasty.stats()).rejects.toMatchObject(unavailable),
      expect(hasty.deadLetters(queue('a'))).rejects.toMatchObject(unavailable),
      expect(hasty.drained({ ...queue('a'), timeoutMs: 2000 })).rejects.toThrow(),
    ]);
    expect(findings).toContainEqual(
      expect.objectContaining({ level: 'problem', subject: `${HOST}:${shard.port}` }),
    );
    expect(sum('redis_mq.stats.up')).toBe(0);
    expect(sum('redis_mq.queue.messages', 'a', 'dead')).toBe(1);
    expect(sum('redis_mq.handled.messages', 'b')).toBe(1);
    expect(sum('messaging.client.sent.messages', 'a', 'TIMEOUT')).toBe(1);

    await shard.start();
    await expectRecovery(service);
  },
  STAGE,
);
