import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { NestFactory } from '@nestjs/core';
import { RedisMqDashboardModule, serveDashboard } from 'nestjs-redis-mq/dashboard';
import { chromium } from 'playwright-core';
import type { Browser, Page, Request } from 'playwright-core';
import { firstValueFrom } from 'rxjs';
import {
  HOST,
  moduleWith,
  ORDERS,
  range,
  until,
  withDeadLetters,
  World,
} from '../support/index.js';

const POLL_MS = 2000;

const executablePath =
  process.env.CHROMIUM_BIN ||
  (process.env.PATH ?? '')
    .split(path.delimiter)
    .flatMap((folder) =>
      ['chromium', 'chromium-browser', 'google-chrome'].map((name) => path.join(folder, name)),
    )
    .find((file) => fs.existsSync(file));

if (!executablePath) {
  const advice = 'Found no Chromium. Put it on PATH, or set CHROMIUM_BIN.';
  if (process.env.REQUIRE_CHROMIUM) throw new Error(advice);
  process.stderr.write(`\nThe dashboard's browser tests were SKIPPED. ${advice}\n\n`);
}

(executablePath ? describe : describe.skip)('the page, in Chromium', () => {
  const world = new World();
  let browser: Browser;
  let page: Page;
  /** Script errors, breaches of the content security policy, and requests to anywhere else. */
  let faults: string[];
  let callsUnderWay: Set<Request>;

  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, args: ['--disable-quic'] });
  });
  afterAll(() => browser?.close());
  afterEach(() => expect(faults).toEqual([]));

  async function visit(url: string) {
    faults = [];
    const opened = (page = await browser.newPage());
    world.defer(() => opened.close());
    page.on('pageerror', (error) => faults.push(error.message));
    page.on(
      'console',
      (line) => /Security Policy|Trusted/.test(line.text()) && faults.push(line.text()),
    );
    page.on('request', (sent) => new URL(sent.url()).hostname === HOST || faults.push(sent.url()));
    const calls = (callsUnderWay = new Set());
    page.on('request', (sent) => sent.resourceType() === 'fetch' && calls.add(sent));
    page.on('requestfinished', (sent) => calls.delete(sent));
    page.on('requestfailed', (sent) => calls.delete(sent));
    await page.clock.install();
    await page.goto(url);
  }

  async function open(options: Parameters<typeof serveDashboard>[0]) {
    const { url, close } = await serveDashboard(options);
    world.defer(close);
    await visit(url);
  }

  /** Brings on the next poll. Not during a call, whose deadline it would bring on too. */
  async function hurry() {
    if (callsUnderWay.size === 0) await page.clock.fastForward(POLL_MS);
  }

  /** Waits for some text to be shown. */
  const sees = (selector: string, wanted: RegExp) =>
    until(
      async () => {
        const shown = await page.locator(selector).filter({ visible: true }).allInnerTexts();
        return wanted.test(shown.join('\n')) || hurry();
      },
      { what: `${wanted} in ${selector}` },
    );
  const press = (name: string) => page.getByRole('button', { name, exact: true }).click();

  it('starts empty, and shows a pattern that nobody consumes as soon as it has messages', async () => {
    await open({ admin: world.admin() });
    await sees('main', /^No queues yet/);
    const client = world.client();
    for (const index of range(3)) await firstValueFrom(client.emit('invoice', { index }));

    await sees('#queue-rows tr', /invoice\s+–\s+No group\s+3\s/);
    await sees('#backlog .u-legend', /Waiting\s*3/);
    expect(await page.isVisible('#empty')).toBe(false);
    await page.setViewportSize({ width: 360, height: 700 });
    await until(() => page.evaluate('document.documentElement.scrollWidth <= innerWidth'));
  });

  it('pauses and resumes a group, and charts its backlog and throughput', async () => {
    const { admin, client, replayed, stats } = await withDeadLetters(world, []);
    await open({ admin });
    await press('order');
    await press('Pause');
    await sees('#queue-rows', /Paused/);
    expect((await stats()).paused).toBe(true);
    for (const index of range(20)) client.emit('order', { index });
    await sees('#tiles', /Waiting\s+20\s.*Oldest\s+\d.*Consumers\s+1/s);

    await press('Resume');
    await replayed.count(20);
    await sees('#tiles', /Waiting\s+0\s/);
    await until(async () => {
      client.emit('order', {});
      await hurry();
      return /Handled\s*(0\.)?[1-9]/.test(await page.innerText('#throughput .u-legend'));
    });
  });

  it('pages and filters dead letters, and replays those that match', async () => {
    const payloads = range(60).map((index) => ({ index, why: index < 2 ? 'declined' : 'timeout' }));
    const { admin, replayed, stats } = await withDeadLetters(world, payloads);
    await open({ admin });
    await press('order');
    await sees('#dead-summary', /^50 of 60 shown/);
    await press('Load more');
    await sees('#dead-summary', /^60 of 60 shown/);

    await page.getByLabel('Filter by error').fill('DECLINED');
    await sees('#dead-summary', /^2 of 60 shown/);
    await page.locator('summary').first().click();
    await sees('.letter', /"index": 1,.*note: declined.*RangeError: declined\s+at /s);
    await press('Replay all matching');
    await press('Replay');
    await sees('#notice', /Replayed 2 dead letters/);
    expect(await replayed.count(2)).toEqual(payloads.slice(0, 2));
    expect((await stats()).dead).toBe(58);
  });

  it('discards only what is selected, and only once that is confirmed', async () => {
    const { admin, ids, stats } = await withDeadLetters(world, [{ why: 'a' }, { why: 'b' }]);
    await open({ admin });
    await press('order');
    await page.getByLabel(`Select ${ids[0]}`).check();
    await press('Discard 1 selected');
    await press('Cancel');
    await press('Discard 1 selected');
    expect((await stats()).dead).toBe(2);

    await press('Discard');
    await sees('#notice', /Discarded 1 dead letter\./);
    await sees('#dead-summary', /^1 of 1 shown/);
    await press('Discard all');
    await page.keyboard.press('Escape');
    await page.getByLabel(`Select ${ids[1]}`).check();
    await press('Replay 1 selected');
    await sees('#notice', /Replayed 1 dead letter\./);
  });

  it('shows markup and control characters as text', async () => {
    const markup = '<img src=x onerror=alert(1)></script>&amp;#%';
    const queue = { pattern: `p${markup}`, group: `g${markup}` };
    const { admin } = await withDeadLetters(world, [{ why: `${markup}\u001b[2J\u202e` }], queue);
    await open({ admin });
    await press(queue.pattern);
    await page.locator('summary').click();
    await press('Discard all');

    expect(await page.innerText('#detail-title')).toBe(queue.pattern);
    expect(await page.innerText('td.group')).toBe(queue.group);
    expect(await page.innerText('#confirm-text')).toContain(queue.pattern);
    const [payload, headers, stack] = await page.locator('pre').allInnerTexts();
    for (const shown of [payload, headers, stack, await page.innerText('summary')]) {
      expect(shown).toContain(`${markup}\\u001b[2J\\u202e`);
    }
    expect(await page.locator('img').count()).toBe(0);
  });

  it('offers no action when it is read-only', async () => {
    const { admin } = await withDeadLetters(world, [{ why: 'a' }]);
    await open({ admin, readOnly: true });
    await press('order');
    await sees('summary', /RangeError a/);
    expect(await page.isVisible('#read-only')).toBe(true);
    const actions = page.getByRole('button', { name: /pause|replay|discard/i });
    expect(await actions.or(page.getByRole('checkbox')).count()).toBe(0);
  });

  it('marks its figures as old during an outage, and recovers', async () => {
    await withDeadLetters(world, []);
    const proxy = await world.proxy();
    await open({ admin: world.admin({ connection: proxy.url }) });
    await sees('#liveness', /^Live/);
    proxy.refuse();
    proxy.cut();
    await sees('#outage', /The figures below are from/);
    await proxy.heal();
    await sees('#liveness', /^Live/);
  });

  it("works in a Nest app under a prefix, where another site's script cannot use it", async () => {
    const { admin, stats } = await withDeadLetters(world, []);
    const imports = [
      RedisMqDashboardModule.register({ admin, guard: { canActivate: () => true } }),
    ];
    const options = { logger: false as const, cors: true, forceCloseConnections: true };
    const app = await NestFactory.create(moduleWith([], { imports }), options);
    world.defer(() => app.close());
    await app.setGlobalPrefix('api').listen(0, HOST);
    const url = `${await app.getUrl()}/api/redis-mq`;
    const site = http.createServer((_, response) => response.end('Another site')).listen(0, HOST);
    world.defer(() => site.close());
    await once(site, 'listening');

    await visit(`http://${HOST}:${(site.address() as AddressInfo).port}/`);
    const headers = { 'content-type': 'application/json' };
    const init = { method: 'POST', headers, body: JSON.stringify(ORDERS) };
    const status = await page.evaluate(
      ({ url, init }) => fetch(`${url}?api=pause`, init).then((response) => response.status),
      { url, init },
    );
    expect([status, (await stats()).paused]).toEqual([403, false]);

    await page.goto(url);
    await press('order');
    await press('Pause');
    await sees('#queue-rows', /Paused/);
  });
});
