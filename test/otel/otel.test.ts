import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { context, metrics, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import type { ReadableSpan } from '@opentelemetry/sdk-trace';
import { RedisMqRecordBuilder, RejectMessageException, RetryLaterException } from 'nestjs-redis-mq';
import { RedisMqTelemetry } from 'nestjs-redis-mq/otel';
import { firstValueFrom } from 'rxjs';
import {
  HOST,
  onEvent,
  onRequest,
  ORDERS,
  range,
  Recorder,
  reservePort,
  until,
  World,
} from '../support/index.js';
import { registerTracing } from '../support/tracing.js';
import type { Method } from '../support/index.js';

const world = new World();
const retry = { attempts: 2, initialMs: 1, maxMs: 1 };
const succeed = () => {};
const fail = () => Promise.reject(new RangeError('out of stock'));

async function connect(methods: Method[], instrumentation = new RedisMqTelemetry()) {
  await world.serve(methods, { instrumentation, retry });
  return world.client({ instrumentation });
}

afterEach(() => {
  for (const api of [trace, metrics, context, propagation]) api.disable();
});

describe('traces', () => {
  let spans: Recorder<ReadableSpan>;
  const named = (name: string) => spans.items.filter((span) => span.name === name);
  const idOf = (span: ReadableSpan) => span.spanContext().spanId;
  const traceOf = (span: ReadableSpan) => span.spanContext().traceId;
  const parentOf = (span: ReadableSpan) => span.parentSpanContext?.spanId;
  const inSpan = <T>(name: string, work: () => T) =>
    trace.getTracer('app').startActiveSpan(name, (span) => {
      span.end();
      return work();
    });

  beforeEach(() => {
    const ended = (spans = new Recorder());
    const idle = async () => {};
    const onEnd = (span: ReadableSpan) => ended.push(span);
    const spanProcessors = [{ onStart() {}, onEnd, forceFlush: idle, shutdown: idle }];
    registerTracing(spanProcessors);
  });

  it('keeps one trace through a delay, a retry and a forward', async () => {
    const client = await connect([
      onEvent('order', async (data, message) => {
        await Promise.resolve();
        if (message.getAttempt() === 1) return fail();
        message.forward('ship', data);
      }),
      onEvent('ship', () => inSpan('query', succeed)),
    ]);
    const record = new RedisMqRecordBuilder({}).setDelay(20).build();
    const id = await inSpan('checkout', () => firstValueFrom(client.emit('order', record)));

    expect(new Set((await spans.count(7)).map(traceOf)).size).toBe(1);
    const parentNames = spans.items.map(
      (span) =>
        `${spans.items.find((other) => idOf(other) === parentOf(span))?.name} > ${span.name}`,
    );
    expect(parentNames.sort()).toEqual([
      'checkout > emit order',
      'emit order > process order',
      'emit order > process order',
      'forward ship > process ship',
      'process order > forward ship',
      'process ship > query',
      'undefined > checkout',
    ]);

    const [emit] = named('emit order');
    const [first, second] = named('process order');
    const shared = {
      'messaging.system': 'redis',
      'messaging.destination.name': 'order',
      'messaging.message.id': id,
    };
    expect([emit.kind, second.kind]).toEqual([SpanKind.PRODUCER, SpanKind.CONSUMER]);
    expect(emit.attributes).toEqual({
      ...shared,
      'messaging.operation.name': 'emit',
      'messaging.operation.type': 'send',
    });
    expect(second.attributes).toEqual({
      ...shared,
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.consumer.group.name': 'test',
      'redis_mq.attempt': 2,
    });
    expect(second.status.code).toBe(SpanStatusCode.UNSET);
    expect(first.status).toEqual({ code: SpanStatusCode.ERROR, message: 'out of stock' });
    expect(first.attributes['error.type']).toBe('RangeError');
    expect(first.events[0].attributes?.['exception.stacktrace']).toContain('otel.test.ts');
  });

  it.each(['streams', 'list', 'pubsub'] as const)(
    'joins a request to its handler, with its baggage, on %s',
    async (mode) => {
      const options = { mode, instrumentation: new RedisMqTelemetry() };
      const tenant = () => propagation.getActiveBaggage()?.getEntry('tenant')?.value;
      await world.serve([onRequest('who', tenant)], options);
      const baggage = propagation.createBaggage({ tenant: { value: 'acme' } });
      const reply = await context.with(propagation.setBaggage(context.active(), baggage), () =>
        firstValueFrom(world.client(options).send('who', {})),
      );

      expect(reply).toBe('acme');
      await spans.count(2);
      expect(parentOf(named('process who')[0])).toBe(idOf(named('send who')[0]));
    },
  );

  it('marks both ends of a request that fails', async () => {
    const client = await connect([onRequest('stock', fail)]);
    await expect(firstValueFrom(client.send('stock', {}))).rejects.toBeDefined();
    const codes = (await spans.count(2)).map((span) => span.status.code);
    expect(codes).toEqual([SpanStatusCode.ERROR, SpanStatusCode.ERROR]);
  });

  it('links a batch to its messages, and returns each forward to its own trace', async () => {
    const forwardAll: Method['run'] = (items, batch) =>
      batch.getBatch().forEach((item, index) => item.forward('next', items[index]));
    const client = await connect([
      onEvent('row', forwardAll, { batch: { size: 3, waitMs: 30_000 } }),
    ]);
    for (const index of range(3)) client.emit('row', { index });

    await spans.count(7);
    const [batch] = named('process row');
    const emits = named('emit row');
    expect(parentOf(batch)).toBeUndefined();
    expect(batch.attributes['messaging.batch.message_count']).toBe(3);
    expect(batch.links.map((link) => link.context.spanId)).toEqual(emits.map(idOf));
    expect(named('forward next').map(traceOf)).toEqual(emits.map(traceOf));
    expect(named('forward next')[0].links[0].context.spanId).toBe(idOf(batch));
  });

  it("starts a trace for another system's entry, whatever ran before it", async () => {
    const client = world.client({ instrumentation: new RedisMqTelemetry() });
    await firstValueFrom(client.emit('order', {}));
    await world.redis.client.xadd('order', '*', 'sku', '1');
    await inSpan('startup', () => connect([onEvent('order', succeed, { concurrency: 1 })]));

    await spans.count(4);
    expect(named('process order').map(parentOf)).toEqual([idOf(named('emit order')[0]), undefined]);
  });

  it('leaves a flat message flat', async () => {
    const client = await connect([]);
    const record = new RedisMqRecordBuilder({ sku: '1' }).setFlat().build();
    await firstValueFrom(client.emit('flat', record));
    expect((await world.redis.client.xrange('flat', '-', '+'))[0][1]).toEqual(['sku', '1']);
  });

  it('ends the span of a message that cannot be sent', async () => {
    const client = await connect([
      onEvent('order', (_, message) => message.forward('ship', { big: 1n }), {
        retry: { attempts: 1 },
      }),
    ]);
    await expect(firstValueFrom(client.emit('bad', { big: 1n }))).rejects.toBeDefined();
    client.emit('order', {});

    await until(() => named('process order')[0]);
    const refused = [...named('emit bad'), ...named('forward ship')];
    const types = refused.map((span) => span.attributes['error.type']);
    expect(types).toEqual(['INVALID_MESSAGE', 'INVALID_MESSAGE']);
  });
});

describe('metrics, as Prometheus scrapes them', () => {
  async function startExporter() {
    const { port, release } = await reservePort();
    const exporter = new PrometheusExporter({ host: HOST, port, preventServerStart: true });
    await exporter.startServer();
    const provider = new MeterProvider({ readers: [exporter] });
    metrics.setGlobalMeterProvider(provider);
    world.defer(() => provider.shutdown().then(release));

    /** Scrapes, and gives a function that sums the series of a name that have some labels. */
    return async () => {
      const lines = (await (await fetch(`http://${HOST}:${port}/metrics`)).text()).split('\n');
      return (name: string, ...labels: string[]) =>
        lines
          .filter((line) => line.startsWith(`${name}{`) && labels.every((l) => line.includes(l)))
          .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    };
  }

  it('counts what is sent, handled, failed and dead, and times it', async () => {
    const scrape = await startExporter();
    let postponements = 0;
    const client = await connect([
      onEvent('order', ({ fate }) => {
        if (fate === 'fail') return fail();
        if (fate === 'reject') throw new RejectMessageException('no');
        if (fate === 'later' && postponements++ === 0) throw new RetryLaterException(1);
      }),
    ]);
    for (const fate of ['ok', 'ok', 'later', 'fail', 'reject']) client.emit('order', { fate });
    await expect(firstValueFrom(client.emit('order', { big: 1n }))).rejects.toBeDefined();

    const sum = await until(async () => {
      const sum = await scrape();
      const isOver =
        sum('redis_mq_dead_messages_total') === 2 && sum('messaging_process_duration_count') === 7;
      return isOver ? sum : undefined;
    });
    const queue = ['messaging_destination_name="order"', 'messaging_consumer_group_name="test"'];
    expect(sum('messaging_client_sent_messages_total')).toBe(6);
    expect(sum('messaging_client_sent_messages_total', 'error_type="INVALID_MESSAGE"')).toBe(1);
    expect(sum('messaging_client_operation_duration_count')).toBe(6);
    expect(sum('messaging_client_consumed_messages_total', ...queue)).toBe(7);
    expect(sum('redis_mq_handled_messages_total', ...queue)).toBe(3);
    expect(sum('redis_mq_failed_messages_total', ...queue)).toBe(3);
    expect(sum('redis_mq_failed_messages_total', 'error_type="RangeError"')).toBe(2);
    expect(sum('redis_mq_retried_messages_total', ...queue)).toBe(1);
    expect(sum('messaging_process_duration_bucket', 'le="300"', ...queue)).toBe(7);
    expect(sum('messaging_process_duration_sum')).toBeGreaterThan(0);
  });

  it('reads the backlog from an admin, even if the SDK starts after the telemetry', async () => {
    const admin = world.admin();
    const telemetry = new RedisMqTelemetry({ admin });
    const scrape = await startExporter();
    const client = await connect([onEvent('order', succeed)], telemetry);
    await admin.pause({ pattern: 'order', group: 'test' });
    const delayed = new RedisMqRecordBuilder({}).setDelay(3_600_000).build();
    for (const data of [{}, {}, delayed]) await firstValueFrom(client.emit('order', data));

    const sum = await until(async () => {
      const sum = await scrape();
      return sum('redis_mq_queue_oldest_age') > 0 ? sum : undefined;
    });
    expect(sum('redis_mq_queue_messages', 'redis_mq_state="waiting"')).toBe(2);
    expect(sum('redis_mq_queue_messages', 'redis_mq_state="delayed"')).toBe(1);
    expect(sum('redis_mq_queue_consumers', 'messaging_destination_name="order"')).toBe(1);
  });

  it('is still scraped while Redis is down', async () => {
    const scrape = await startExporter();
    const proxy = await world.proxy();
    const admin = world.admin({ connection: proxy.url });
    const client = await connect([], new RedisMqTelemetry({ admin }));
    await firstValueFrom(client.emit('order', {}));
    await until(async () => (await scrape())('redis_mq_queue_messages') === 1);

    proxy.refuse();
    proxy.cut();
    const sum = await scrape();
    expect(sum('messaging_client_sent_messages_total')).toBe(1);
    expect(sum('redis_mq_stats_up')).toBe(0);
  });

  it('stops reporting the backlog of a pattern with no group once a group has taken it', async () => {
    const scrape = await startExporter();
    const admin = world.admin();
    const client = world.client({ instrumentation: new RedisMqTelemetry({ admin }) });
    await firstValueFrom(client.emit('order', {}));
    await until(async () => (await scrape())('redis_mq_queue_messages') === 1);

    await world.serve([onEvent('order', succeed)]);
    await admin.drained(ORDERS);
    await until(async () => (await scrape())('redis_mq_stats_up') === 1);
    const sum = await scrape();
    expect([sum('redis_mq_queue_messages'), sum('redis_mq_queue_oldest_age')]).toEqual([0, 0]);
  });
});

it('adds nothing to a message when no SDK is registered', async () => {
  const headers = new Recorder();
  const client = await connect([onEvent('order', (_, m) => headers.push(m.getMetadata()))]);
  client.emit('order', {});
  expect(await headers.count(1)).toEqual([undefined]);
});

it('names an option that it does not know', () => {
  expect(() => new RedisMqTelemetry({ tracer: {} } as never)).toThrow('"tracer" is unknown');
});
