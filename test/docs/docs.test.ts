import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, rmSync } from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { until, World } from '../support/index.js';
import { PAGES, readPage, ROOT, writeProject } from './snippets.js';

describe('the code in the docs', () => {
  const world = new World();
  const { folder, project } = writeProject();
  const settings = () => ({ cwd: project, env: { ...process.env, REDIS_URL: world.redis.url } });
  const node = (...args: string[]) =>
    new Promise<{ code: unknown; output: string }>((resolve) => {
      execFile(process.execPath, args, settings(), (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, output: stdout + stderr }),
      );
    });

  let compiled: Awaited<ReturnType<typeof node>>;
  beforeAll(async () => {
    compiled = await node(path.join(ROOT, 'node_modules/typescript/bin/tsc'));
  }, 120_000);
  afterAll(() => rmSync(folder, { recursive: true }));

  test('compiles under strict', () => {
    expect(compiled).toEqual({ code: 0, output: '' });
  });

  test("the README's client reaches the README's server, which stops on SIGTERM", async () => {
    const orders = spawn(process.execPath, ['orders.js'], settings());
    world.defer(() => orders.kill('SIGKILL'));
    let output = '';
    orders.stdout.on('data', (chunk) => (output += chunk));
    const buy = `
      import { NestFactory } from '@nestjs/core';
      import { Checkout, CheckoutModule } from './checkout.js';
      const app = await NestFactory.createApplicationContext(CheckoutModule, { logger: false });
      console.log(await app.get(Checkout).buy(150));
      await app.close();`;
    expect(await node('--input-type=module', '--eval', buy)).toEqual({
      code: 0,
      output: expect.stringMatching(/^\d+-0\n$/),
    });
    await until(() => output.includes('Order from user') && output.includes('started'));
    orders.kill('SIGTERM');
    await once(orders, 'exit');
    expect((await world.redis.client.xpending('order', 'orders'))[0]).toBe(0);
  });

  test('the example of testing a handler passes', async () => {
    const { code, output } = await node('--test-reporter=tap', 'orders.test.js');
    expect(output).toContain('# pass 1');
    expect(code).toBe(0);
  });
});

test('every link between the pages leads to a file and a heading', () => {
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .trim()
      .replace(/ /g, '-');
  const broken = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const target = file ? path.join(path.dirname(page), file) : page;
        if (!existsSync(path.join(ROOT, target))) return true;
        return (
          anchor &&
          !readPage(target)
            .match(/^#+ .*/gm)
            ?.map(anchorOf)
            .includes(anchor)
        );
      })
      .map(([link]) => `${page} ${link}`),
  );
  expect(broken).toEqual([]);
});
