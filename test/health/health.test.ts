import { expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { RedisMqAdmin, RedisMqServer, RejectMessageException } from 'nestjs-redis-mq';
import { RedisMqHealthIndicator } from 'nestjs-redis-mq/health';
import type { RedisMqHealthOptions } from 'nestjs-redis-mq/health';
import { firstValueFrom } from 'rxjs';
import {
  deferred,
  HOST,
  moduleWith,
  onEvent,
  Recorder,
  startProxy,
  until,
  World,
} from '../support/index.js';
import type { Method } from '../support/index.js';

const world = new World();
const queue = { pattern: 'order', group: 'test' };
const reject = () => Promise.reject(new RejectMessageException());

/** A hybrid app with a Terminus controller. */
async function start(
  run: Method['run'] = () => {},
  limits?: RedisMqHealthOptions,
  adminOptions: ConstructorParameters<typeof RedisMqAdmin>[0] = {},
) {
  const server = new RedisMqServer({ connection: world.redis.url, group: 'test' });
  const admin = new RedisMqAdmin({ connection: world.redis.url, ...adminOptions });
  const indicator = new RedisMqHealthIndicator(server, admin);
  const options = limits && { timeoutMs: 20_000, ...limits };

  @Controller('health')
  class HealthController {
    constructor(private readonly health: HealthCheckService) {}

    @Get()
    @HealthCheck()
    check() {
      return this.health.check([() => indicator.isHealthy('queue', options)]);
    }
  }

  const metadata = { imports: [TerminusModule], controllers: [HealthController] };
  const app = await NestFactory.create(moduleWith([onEvent('order', run)], metadata), {
    logger: false,
  });
  world.defer(() => admin.close());
  world.defer(() => app.close());
  app.connectMicroservice({ strategy: server });
  await app.listen(0, HOST);
  await app.startAllMicroservices();

  const url = `${await app.getUrl()}/health`;
  const probe = async () => {
    const response = await fetch(url);
    return { code: response.status, ...((await response.json()) as any).details.queue };
  };
  const becomes = (code: number) =>
    until(() => probe().then((result) => result.code === code && result));
  return { server, admin, probe, becomes };
}

it('is down while Redis is, and up again when it returns', async () => {
  const { probe, becomes } = await start();
  expect(await probe()).toEqual({ code: 200, status: 'up', connection: 'connected', queues: 1 });

  await world.redis.kill();
  const down = await until(() => probe().then((r) => r.connection === 'reconnecting' && r));
  await world.redis.start();
  expect(down).toMatchObject({
    code: 503,
    message: expect.stringMatching(/^The connection to Redis is lost\. Redis at /),
  });
  await becomes(200);
});

it('is down when Redis is connected but a pattern cannot be read', async () => {
  const { becomes } = await start();
  const { client } = world.redis;
  world.defer(() => client.acl('SETUSER', 'default', '+xreadgroup'));
  await client.acl('SETUSER', 'default', '-xreadgroup');
  await client.xadd('order', '*', 'sku', '1');

  expect(await becomes(503)).toMatchObject({
    connection: 'connected',
    message: expect.stringContaining('"order" cannot be read'),
  });
  await client.acl('SETUSER', 'default', '+xreadgroup');
  await becomes(200);
});

it('is down once the server has closed', async () => {
  const { server, probe } = await start();
  await server.close();
  expect(await probe()).toMatchObject({ code: 503, message: 'The server is not listening.' });
});

it("holds its own group's dead letters against the limit, and no other's", async () => {
  const { admin, probe, becomes } = await start(reject, { maxDeadLetters: '1' });
  await world.serve([onEvent('order', reject)], { group: 'other' });
  const client = world.client();
  const id = await firstValueFrom(client.emit('order', {}));
  await admin.drained(queue);
  expect((await probe()).code).toBe(200);

  await firstValueFrom(client.emit('order', {}));
  expect((await becomes(503)).message).toBe('"order" has 2 dead letters; the limit is 1.');
  await admin.drained({ ...queue, group: 'other' });
  await admin.discard({ ...queue, ids: [id] });
  expect((await probe()).code).toBe(200);
});

it('is down while a message is owed for too long, unless its queue is paused', async () => {
  const [started, gate] = [new Recorder(), deferred()];
  const hold = () => (started.push(1), gate.promise);
  const { admin, probe, becomes } = await start(hold, { maxBacklogAgeMs: 50 });
  world.defer(gate.resolve);
  world.client().emit('order', {});
  await started.count(1);
  expect((await becomes(503)).message).toMatch(/oldest message of "order" is \d+ ms old/);

  await admin.pause(queue);
  expect((await probe()).code).toBe(200);
  await admin.resume(queue);
  expect((await probe()).code).toBe(503);
  gate.resolve();
  await becomes(200);
});

it('answers down, rather than hanging, when the figures do not come', async () => {
  const proxy = await startProxy(world.redis.port);
  proxy.blackhole();
  const limits = { maxDeadLetters: 0, timeoutMs: 50 };
  const { probe } = await start(undefined, limits, { connection: proxy.url });
  world.defer(() => proxy.close());
  expect(await probe()).toMatchObject({
    code: 503,
    message: 'The limits cannot be checked. Redis did not answer within 50 ms.',
  });
});

it('is down when the admin looks at other keys than the server', async () => {
  const { probe } = await start(undefined, { maxDeadLetters: 0 }, { prefix: 'elsewhere:' });
  expect((await probe()).message).toContain('The admin does not see "order"');
});

it('refuses limits without an admin, and options that it does not know', async () => {
  const indicator = new RedisMqHealthIndicator(new RedisMqServer({ group: 'test' }));
  await expect(indicator.isHealthy('q', { maxDeadLetters: 0 })).rejects.toThrow('needs an admin');
  await expect(indicator.isHealthy('q', { maxAge: 1 } as never)).rejects.toThrow('is unknown');
});
