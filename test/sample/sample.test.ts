import { execFile, execSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify, stripVTControlCharacters } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { RedisMqAdmin } from 'nestjs-redis-mq';
import { audit } from '../../sample/src/demo/audit.js';
import type { Facts } from '../../sample/src/demo/audit.js';
import { FLAT_ORDERS } from '../../sample/src/demo/shoppers.js';
import { OrderStore } from '../../sample/src/orders/order-store.js';
import { startRedis, until } from '../support/index.js';
import type { RedisServer } from '../support/index.js';

const root = path.join(import.meta.dirname, '..', '..');
const SLOW_MS = 180_000;
const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

function temporaryFolder() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'redis-mq-sample-'));
  cleanups.push(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

describe('the built sample', () => {
  let redis: RedisServer;

  beforeAll(async () => {
    redis = await startRedis({ password: 'never-printed' });
    await promisify(execFile)('node_modules/.bin/nest', ['build'], { cwd: root });
  }, SLOW_MS);
  afterAll(() => redis.stop());

  function start(...args: string[]) {
    const temporary = temporaryFolder();
    const env = { ...process.env, REDIS_URL: redis.url, TMPDIR: temporary };
    const child = spawn(process.execPath, ['sample/dist/main.js', ...args], { cwd: root, env });
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (s) => (output += s));
    const exitCode = once(child, 'close').then(([code]) => code);
    cleanups.push(() => child.kill() && exitCode);
    return { child, exitCode, temporary, output: () => stripVTControlCharacters(output) };
  }

  test(
    'sells out exactly through a SIGKILL, and leaves a shared Redis as it found it',
    async () => {
      await redis.client.xadd('order', '1-1', 'voucherId', '9', 'userId', '7', 'orderId', '1');
      await redis.client.set('receipt', 'not a list');

      const sale = start('--buyers', '400', '--vouchers', '60');
      const exitCode = await sale.exitCode;

      expect({ exitCode, output: sale.output() }).toEqual({
        exitCode: 0,
        output: expect.stringContaining('Everything adds up'),
      });
      for (const line of [
        /orders-2 gets SIGKILL/,
        /order 79297921056506108 +user 111 +paid/,
        /order 79297921056506101 +user 111 +duplicate/,
        /dead letters +1 +user 129, 4 attempts, SmsProviderError: 502/,
        /receipts +60 /,
        /sold +60 /,
        /expired +[1-9]/,
        /recovered +[1-9]/,
        /lost +0 /,
        /oversold +0 /,
      ]) {
        expect(sale.output()).toMatch(line);
      }
      expect((await redis.client.keys('*')).sort()).toEqual(['order', 'receipt']);
      expect(await redis.client.xlen('order')).toBe(1);
      expect(await redis.client.xinfo('GROUPS', 'order')).toEqual([]);
      expect(fs.readdirSync(sale.temporary)).toEqual([]);
    },
    SLOW_MS,
  );

  test(
    '--serve takes orders until Ctrl-C, which leaves nothing behind',
    async () => {
      const keysBefore = await redis.client.dbsize();
      const sale = start('--serve', '--vouchers', '20');
      await until(() => sale.output().includes('Ctrl-C') || sale.child.exitCode !== null, {
        timeoutMs: SLOW_MS / 2,
      });
      expect(sale.output()).not.toContain('never-printed');
      const [, dashboard, url] = /Dashboard +((http:\/\/[\d.:]+)\S+)/.exec(sale.output())!;
      const prefix = /XADD (\S+)order/.exec(sale.output())![1];
      const admin = new RedisMqAdmin({ connection: redis.url, prefix });
      cleanups.push(() => admin.close());
      const orders = async () => (await admin.stats()).find(({ pattern }) => pattern === 'order')!;
      const get = async (route: string): Promise<any> => (await fetch(url + route)).json();
      const post = (route: string, body: object) =>
        fetch(url + route, {
          method: 'POST',
          headers: { 'content-type': 'application/json' },
          body: JSON.stringify(body),
        });

      expect((await fetch(dashboard!)).headers.get('content-type')).toContain('text/html');
      expect((await post('/orders', { voucherId: '9', userId: '' })).status).toBe(400);
      expect(await get('/stock/10')).toMatchObject({ statusCode: 404 });

      const purchase = { voucherId: '9', userId: 'user-1' };
      const { orderId }: any = await (await post('/orders', purchase)).json();
      await until(async () => (await orders()).delayed === 1, { what: 'the expiry to be set' });
      expect(await get(`/orders/${orderId}`)).toEqual({ ...purchase, orderId, status: 'reserved' });
      expect(await get('/stock/9')).toMatchObject({ remaining: 19 });

      expect((await post(`/orders/${orderId}/payment`, purchase)).status).toBe(202);
      await until(async () => (await orders()).delayed === 0, { what: 'it to be cancelled' });
      expect(await get(`/orders/${orderId}`)).toMatchObject({ status: 'paid' });

      await redis.client.xadd(`${prefix}order`, '*', 'voucherId', '9', 'userId', '5');
      await until(async () => (await orders()).dead === 1, { what: 'a malformed entry to die' });

      const children = execSync(`pgrep -P ${sale.child.pid}`).toString().trim().split('\n');
      expect(children).toHaveLength(5);
      const ticker = await fetch(`${url}/stock/9/ticker`);
      sale.child.kill('SIGINT');
      expect(await ticker.text()).toContain('"remaining":19');
      sale.child.kill('SIGINT');

      expect(await sale.exitCode).toBe(0);
      for (const pid of children) expect(() => process.kill(Number(pid), 0)).toThrow('ESRCH');
      expect(await redis.client.dbsize()).toBe(keysBefore);
      expect(fs.readdirSync(sale.temporary)).toEqual([]);
    },
    SLOW_MS,
  );
});

test('a replica killed inside a transaction leaves the database unlocked and unchanged', async () => {
  const file = path.join(temporaryFolder(), 'sale.db');
  const store = new OrderStore(file);
  cleanups.push(() => store.onModuleDestroy());
  store.offer('9', 1);

  const script = `
    new (require('node:sqlite').DatabaseSync)(process.argv[1]).exec('BEGIN IMMEDIATE; UPDATE vouchers SET remaining = 0');
    process.kill(process.pid, 'SIGKILL');`;
  const replica = spawn(process.execPath, ['-e', script, file], { cwd: root });
  expect(await once(replica, 'exit')).toEqual([null, 'SIGKILL']);

  expect(store.place({ voucherId: '9', userId: '1', orderId: 'a' })).toBe('reserved');
  expect(store.place({ voucherId: '9', userId: '2', orderId: 'b' })).toBe('sold-out');
});

describe('the audit', () => {
  const extra = { voucherId: '9', userId: 'late', orderId: 'extra' };
  const sold = FLAT_ORDERS.slice(0, 3).map(({ orderId }) => orderId);
  const clean: Facts = {
    vouchers: 3,
    paymentWindowMs: 1000,
    confirmed: FLAT_ORDERS.map((order) => ({ ...order, sentAt: 1, paidAt: 2 })),
    orders: FLAT_ORDERS.map((order, i) => ({ ...order, status: i < 3 ? 'paid' : 'duplicate' })),
    remaining: 0,
    notified: new Set(sold),
    receipts: new Set(sold),
    deadLetters: [],
    recovered: 1,
    retried: 1,
    ticks: 2,
  };
  const confirmed = [...clean.confirmed, { ...extra, sentAt: 1, paidAt: 2 }];
  const withRow = (row: object) => [...clean.orders, { ...extra, status: 'paid' as const, ...row }];
  const error = { name: 'Error', message: '' };

  test('passes a sale in which everything agrees', () => {
    expect(audit(clean)).toMatchObject({ sold: 3, lost: 0, oversold: 0, problems: [] });
  });

  test.each<[string, Partial<Facts>]>([
    ['confirmed orders missing from the database', { confirmed }],
    [
      'orders that expired though paid in time',
      { confirmed, orders: withRow({ status: 'expired' }) },
    ],
    ['orders that nobody placed', { orders: withRow({ status: 'sold-out' }) }],
    ['vouchers sold beyond the stock', { confirmed, orders: withRow({}) }],
    ['second vouchers for one user', { orders: withRow({ userId: '150' }) }],
    ['orders neither paid nor expired', { orders: withRow({ status: 'reserved' }) }],
    ['vouchers left unsold', { vouchers: 4, remaining: 1 }],
    ['vouchers by which the stock count is off', { remaining: 1 }],
    ['reservations with no text', { notified: new Set(sold.slice(1)) }],
    ['paid orders with no receipt', { receipts: new Set(sold.slice(1)) }],
    ['receipts with no paid order', { receipts: new Set([...sold, 'extra']) }],
    [
      'unexpected dead letters',
      { deadLetters: [{ group: 'orders', order: extra, attempts: 1, error }] },
    ],
  ])('finds %s', (problem, change) => {
    expect(audit({ ...clean, ...change }).problems).toContain(`${problem}: 1`);
  });
});
