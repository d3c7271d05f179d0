import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { build } from 'esbuild';
import type { Plugin } from 'esbuild';
import { Sandbox, World } from '../support/index.js';

const world = new World();
const root = path.join(import.meta.dirname, '..', '..');

const APP = `
import { NestFactory } from '@nestjs/core';
import { RedisMqClient, RedisMqServer } from './transport.mjs';
import { eventModule } from './plain-module.mjs';

const connection = process.argv[2];
const strategy = new RedisMqServer({ connection, group: 'test', retry: { attempts: 1 } });
const run = () => Promise.reject(new Error('The card has expired'));
const app = await NestFactory.createMicroservice(eventModule([{ pattern: 'job', run }]), { strategy, logger: false });
const report = ({ message }) => (console.log(message), process.exit());
strategy.on('deadLetter', ({ error }) => report(error));
await app.listen().catch(report);
new RedisMqClient({ connection }).emit('job', {});
`;

/** Runs an app on a bundle of the transport, into which the imports that `isCopied` picks are copied. */
async function outputWith(isCopied: (specifier: string) => boolean) {
  const sandbox = new Sandbox();
  world.defer(() => sandbox.remove());
  const inside = (name: string) => path.join(sandbox.dir, name);
  fs.symlinkSync(path.join(root, 'node_modules'), inside('node_modules'));
  fs.copyFileSync(path.join(root, 'test/support/plain-module.mjs'), inside('plain-module.mjs'));
  fs.writeFileSync(inside('app.mjs'), APP);
  const externals: Plugin = {
    name: 'externals',
    setup: (bundler) =>
      bundler.onResolve({ filter: /^[^./]/ }, ({ path: name }) =>
        isCopied(name) ? undefined : { path: name, external: true },
      ),
  };
  await build({
    entryPoints: [path.join(root, 'lib/index.ts')],
    outfile: inside('transport.mjs'),
    bundle: true,
    format: 'esm',
    platform: 'node',
    plugins: [externals],
    logLevel: 'error',
  });
  return (await promisify(execFile)(process.execPath, [inside('app.mjs'), world.redis.url])).stdout;
}

test('errors are seen under a bundler that leaves Nest external by its package names only', async () => {
  expect(await outputWith((name) => /^@nestjs\/\w+\/./.test(name))).toBe('The card has expired\n');
});

test.each(['@nestjs/microservices', '@nestjs/core'])(
  'a second copy of %s is refused at start, with the fix',
  async (copied) => {
    expect(await outputWith((name) => name === copied)).toMatch(
      new RegExp(`another copy of ${copied} .*npm dedupe`),
    );
  },
);
