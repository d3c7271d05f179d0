import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Module, VersioningType } from '@nestjs/common';
import type { DynamicModule, ExecutionContext, INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { RedisMqDashboardModule, serveDashboard } from 'nestjs-redis-mq/dashboard';
import { map } from 'rxjs';
import {
  HOST,
  moduleWith,
  ORDERS,
  reservePort,
  until,
  withDeadLetters,
  World,
} from '../support/index.js';

const world = new World();
const JSON_TYPE = { 'content-type': 'application/json' };

/** Calls the dashboard at `url` as its page does. Not with fetch, which will not set Host. */
function caller(url: string, always: Record<string, string> = {}) {
  return async (query: Record<string, string>, body?: unknown, headers = {}) => {
    const target = new URL(url);
    for (const [name, value] of Object.entries(query)) target.searchParams.set(name, value);
    const request = http.request(target, {
      method: body === undefined ? 'GET' : 'POST',
      headers: { ...(body !== undefined && JSON_TYPE), ...always, ...headers },
      agent: false,
    });
    request.end(typeof body === 'string' ? body : JSON.stringify(body));
    const [response] = await once(request, 'response');
    const answer = await text(response);
    const isJson = response.headers['content-type'].startsWith('application/json');
    const { statusCode: status, headers: received } = response;
    return { status, headers: received, body: isJson ? JSON.parse(answer) : answer };
  };
}

describe('on its own', () => {
  async function serve(options: Parameters<typeof serveDashboard>[0]) {
    const { url, close } = await serveDashboard(options);
    world.defer(close);
    return { url, close, call: caller(url) };
  }

  it('serves only those who have its token and call it by a loopback name', async () => {
    const { admin, stats } = await withDeadLetters(world, []);
    const [{ url, call }, other] = [await serve({ admin }), await serve({ admin })];
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{32}$/);
    expect((await call({})).status).toBe(200);
    expect((await call({}, undefined, { host: 'localhost:9000' })).status).toBe(200);
    expect((await call({}, undefined, { host: 'localhost.example' })).status).toBe(403);

    for (const token of ['', 'é'.repeat(32), new URL(other.url).searchParams.get('token')!]) {
      expect((await call({ token })).status).toBe(401);
      expect((await call({ token, api: 'stats' })).status).toBe(401);
      expect((await call({ token, api: 'pause' }, ORDERS)).status).toBe(401);
    }
    expect((await stats()).paused).toBe(false);
  });

  it('allows the page nothing but its own code, and carries the licence of its charts', async () => {
    const { headers, body } = await (await serve({ admin: world.admin() })).call({});
    expect(headers['content-security-policy']).toMatch(/default-src 'none'.*script-src 'sha256-/);
    expect(headers['content-security-policy']).toContain("frame-ancestors 'none'");
    expect(headers['content-security-policy']).not.toContain('unsafe');
    expect(body).toMatch(/uPlot\.\s+The MIT License/);
  });

  it('says when its port is taken, and frees it on close', async () => {
    const admin = world.admin();
    const { port, release } = await reservePort();
    world.defer(release);
    const first = await serve({ admin, port });
    await expect(serveDashboard({ admin, port })).rejects.toThrow('Choose another port');
    await first.close();
    expect((await (await serve({ admin, port })).call({ api: 'stats' })).status).toBe(200);
  });

  it('changes nothing on a request that is malformed or comes from another site', async () => {
    const { admin, stats } = await withDeadLetters(world, [{ why: 'a' }]);
    const { call } = await serve({ admin });
    const all = { ...ORDERS, all: true };
    const attempts: [status: number, body: unknown, headers?: object][] = [
      [403, all, { 'sec-fetch-site': 'cross-site' }],
      [403, all, { 'sec-fetch-site': 'same-site' }],
      [403, all, { origin: 'http://shop.example' }],
      [403, all, { origin: 'null' }],
      [415, all, { 'content-type': 'text/plain' }],
      [413, { ...all, error: 'x'.repeat(200_000) }],
      [400, '{'],
      [400, 'null'],
      [400, ORDERS],
      [400, { ...ORDERS, ids: null }],
      [400, { ...ORDERS, error: '' }],
      [400, { ...ORDERS, id: 'x' }],
      [404, undefined],
    ];
    for (const api of ['discard', 'replay']) {
      const statuses = [];
      for (const [, body, headers] of attempts)
        statuses.push((await call({ api }, body, headers)).status);
      expect(statuses).toEqual(attempts.map(([status]) => status));
    }
    expect((await call({ api: 'constructor' }, all)).status).toBe(404);
    expect((await stats()).dead).toBe(1);
  });

  it('cuts a huge payload short, and shows an undecodable entry as its bytes', async () => {
    const { admin, stats } = await withDeadLetters(world, [{ why: 'a', blob: 'x'.repeat(1e6) }]);
    await world.redis.client.xadd('order', '*', 'field', Buffer.from([0xff, 0]));
    await until(async () => (await stats()).dead === 2);

    const { body } = await (await serve({ admin })).call({ api: 'dead', ...ORDERS });
    expect(body.items[0].payload).toBe('field\n2 bytes, in hex: ff00');
    expect(body.items[1].payload).toHaveLength(65_536);
    expect(body.items[1].omitted).toBeGreaterThan(900_000);
  });

  it('names the cause, but not the password, when Redis refuses it', async () => {
    const admin = world.admin({ connection: `redis://nobody:hunter2@${HOST}:${world.redis.port}` });
    const { status, body } = await (await serve({ admin })).call({ api: 'stats' });
    expect(status).toBe(503);
    expect(body.message).toMatch(/password/i);
    expect(body.message).not.toContain('hunter2');
  });
});

@Module({ providers: [{ provide: 'KEY', useValue: 'sesame' }], exports: ['KEY'] })
class KeyModule {}

@Injectable()
class KeyGuard {
  constructor(@Inject('KEY') private readonly key: string) {}

  canActivate(context: ExecutionContext) {
    return context.switchToHttp().getRequest().headers['x-key'] === this.key;
  }
}

const guarded = { guard: KeyGuard, imports: [KeyModule] };
const KEY = { 'x-key': 'sesame' };

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('in a Nest app on %s', (_, Adapter) => {
  async function mount(imports: DynamicModule[], setUp = (_: INestApplication) => {}, more = {}) {
    const options = { logger: false as const, abortOnError: false, ...more };
    const app = await NestFactory.create(moduleWith([], { imports }), new Adapter(), options);
    world.defer(() => app.close());
    setUp(app);
    await app.listen(0, HOST);
    return { app, origin: await app.getUrl() };
  }

  it('is behind the guard, whatever the prefix, versioning and interceptors', async () => {
    const { ids, replayed, stats } = await withDeadLetters(world, [{ why: 'a' }]);
    const dashboard = RedisMqDashboardModule.register({ ...guarded, connection: world.redis.url });
    const { origin } = await mount([dashboard], (app) => {
      app
        .setGlobalPrefix('api')
        .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
      app.useGlobalInterceptors({
        intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))),
      });
    });
    const [stranger, call] = [{}, KEY].map((key) => caller(`${origin}/api/redis-mq`, key));

    expect((await stranger({})).status).toBe(403);
    expect((await stranger({ api: 'dead', ...ORDERS })).status).toBe(403);
    expect((await stranger({ api: 'discard' }, { ...ORDERS, ids })).status).toBe(403);

    const page = await call({});
    expect(page.body).toMatch(/^<!doctype html>/);
    expect(page.headers['content-security-policy']).toContain("default-src 'none'");
    expect((await call({ api: 'stats' })).body.queues).toEqual([await stats()]);
    expect((await call({ api: 'replay' }, { ...ORDERS, ids }, { origin })).body).toEqual({
      count: 1,
    });
    expect(await replayed.count(1)).toEqual([{ why: 'a' }]);
  });

  it('refuses other sites though the app allows them, and needs no body parser', async () => {
    const { admin, stats } = await withDeadLetters(world, []);
    const { app, origin } = await mount(
      [RedisMqDashboardModule.register({ ...guarded, admin })],
      (app) => app.enableCors({ origin: true, credentials: true }),
      { bodyParser: false },
    );
    const call = caller(`${origin}/redis-mq`, KEY);
    const elsewhere = { origin: 'http://shop.example' };
    expect((await call({ api: 'stats' }, undefined, elsewhere)).status).toBe(403);
    expect((await call({ api: 'pause' }, ORDERS, elsewhere)).status).toBe(403);
    expect((await stats()).paused).toBe(false);

    await call({ api: 'pause' }, ORDERS);
    await app.close();
    expect((await stats()).paused).toBe(true);
  });

  it('keeps a read-only mount read-only beside a writable one', async () => {
    const { admin, ids, stats } = await withDeadLetters(world, [{ why: 'a' }]);
    const { origin } = await mount([
      RedisMqDashboardModule.register({ ...guarded, admin, path: 'operate' }),
      RedisMqDashboardModule.registerAsync({
        ...guarded,
        path: 'look',
        inject: ['KEY'],
        useFactory: async (key) => ({ connection: world.redis.url, readOnly: key === 'sesame' }),
      }),
    ]);
    const look = caller(`${origin}/look`, KEY);
    expect((await look({ api: 'dead', ...ORDERS })).body.items).toHaveLength(1);
    for (const api of ['pause', 'resume', 'replay', 'discard']) {
      const { status, body } = await look({ api }, { ...ORDERS, ids });
      expect([status, body.message]).toEqual([403, 'This dashboard is read-only.']);
    }
    expect(await stats()).toMatchObject({ dead: 1, paused: false });
    await caller(`${origin}/operate`, KEY)({ api: 'discard' }, { ...ORDERS, ids });
    expect((await stats()).dead).toBe(0);
  });

  it('closes the admin that it made when the app closes', async () => {
    const clients = () => world.redis.info('connected_clients');
    await until(async () => (await clients()) === '1');
    const dashboard = RedisMqDashboardModule.register({ ...guarded, connection: world.redis.url });
    const { app, origin } = await mount([dashboard]);
    await caller(`${origin}/redis-mq`, KEY)({ api: 'stats' });
    expect(await clients()).not.toBe('1');
    await app.close();
    await until(async () => (await clients()) === '1');
  });
});

it.each([[undefined], [[]], [{}], [() => true], [class {}], [[KeyGuard, undefined]]])(
  'will not start with %p as its guard',
  (guard: any) => {
    const useFactory = () => ({});
    expect(() => RedisMqDashboardModule.register({ guard })).toThrow('"guard" is required');
    expect(() => RedisMqDashboardModule.registerAsync({ guard, useFactory })).toThrow('"guard"');
  },
);

it('will not start with a readOnly that it would not honour', async () => {
  const misplaced = { ...guarded, useFactory: () => ({}), readOnly: true };
  expect(() => RedisMqDashboardModule.registerAsync(misplaced)).toThrow('"readOnly" is unknown');
  const misspelt = RedisMqDashboardModule.register({ ...guarded, readonly: true } as never);
  const root = moduleWith([], { imports: [misspelt] });
  const start = NestFactory.create(root, { logger: false, abortOnError: false });
  await expect(start).rejects.toThrow('"readonly" is unknown');
});
