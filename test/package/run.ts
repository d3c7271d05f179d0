// `npm run test:package`: tries the package as its users will get it. It needs the npm registry.
// --only <regexp> picks the groups to run by name.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { after, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { startRedis } from '../support/redis-server.js';
import { Consumer } from './consumer.js';
import { PUBLIC_EXPORTS } from './public-exports.js';
import { NPM_INSTALL, run } from './shell.js';
import { NEST_11, NEST_12, OLDEST } from './stacks.js';
import type { Stack } from './stacks.js';
import { surfaceOf } from './surface.js';

const TOOLS = ['publint@0.3', '@arethetypeswrong/cli@0.18', 'pnpm@10'];
const MAX_TARBALL_BYTES = 400_000;

const { values: args } = parseArgs({
  options: { only: { type: 'string', default: '' } },
});
const root = path.join(import.meta.dirname, '..', '..');
const manifest = JSON.parse(fs.readFileSync(path.join(root, 'package.json'), 'utf8'));
const work = fs.mkdtempSync(path.join(os.tmpdir(), 'redis-mq-package-'));
process.on('exit', () => fs.rmSync(work, { recursive: true, force: true }));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const tool = (name: string) => path.join(work, 'tools', 'node_modules', '.bin', name);

/** A repository of the files as they are now, so that uncommitted changes are tried too. */
async function snapshot() {
  const cwd = path.join(work, 'repository');
  const files = await run(['git', 'ls-files', '-coz', '--exclude-standard'], { cwd: root });
  for (const file of files.split('\0')) {
    const source = path.join(root, file);
    if (file && fs.existsSync(source)) fs.cpSync(source, path.join(cwd, file));
  }
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
  await run(['git', 'init'], { cwd });
  await run(['git', 'add', '.'], { cwd });
  await run(['git', ...author, 'commit', '--no-gpg-sign', '-qm', 'Snapshot'], { cwd });
  return `git+${pathToFileURL(cwd)}`;
}

const [packed, gitUrl, redis] = await Promise.all([
  run(['npm', 'pack', '--json', '--pack-destination', work], { cwd: root }),
  snapshot(),
  startRedis(),
  run([...NPM_INSTALL, '--prefix', 'tools', ...TOOLS], { cwd: work }),
]);
const [pack] = JSON.parse(packed) as [
  { filename: string; size: number; files: { path: string }[] },
];
const tarball = path.join(work, pack.filename);

async function assertWorks(app: Consumer) {
  const env = { REDIS_URL: redis.url, REDIS_PREFIX: `${randomUUID()}:` };
  const { numPassedTests, numTotalTests } = await app.jest({ env });
  assert.ok(numPassedTests > 0 && numPassedTests === numTotalTests);

  const cli = ['node_modules/.bin/redis-mq', 'stats', '--json'];
  const target = ['--url', redis.url, '--prefix', env.REDIS_PREFIX];
  const stats: any[] = JSON.parse(await app.run([...cli, ...target]));
  const dead = stats.filter(({ dead }) => dead > 0).map(({ pattern }) => pattern);
  assert.deepEqual(dead.sort(), ['charge', 'refuse']);
}

function describeInstall(stack: Stack, source: string, add: (app: Consumer) => Promise<unknown>) {
  const app = new Consumer(fs.mkdtempSync(path.join(work, 'app-')), stack);
  test(`installs ${source}, without the optional peers`, async () => {
    await add(app);
    for (const peer of Object.keys(manifest.peerDependenciesMeta ?? {})) assert.ok(!app.has(peer));
  });
  test('compiles with strict types and library checks', async () => void (await app.compile()));
  test('passes its Jest tests and runs the CLI', () => assertWorks(app));
  return app;
}

function describeEntryPoints(app: Consumer) {
  const names = Object.keys(PUBLIC_EXPORTS);

  test('with the optional peers, every entry point compiles and loads', async () => {
    await app.addWithNpm(...Object.entries(app.stack.optionalPeers).map((peer) => peer.join('@')));
    const imports = names.map((name, index) => `import * as entry${index} from '${name}';`);
    const keys = names.map((_, index) => `Object.keys(entry${index}).sort()`);
    const print = `console.log(JSON.stringify([${keys.join()}]));`;
    app.write('src/entries.ts', [...imports, print].join('\n'));
    await app.compile();
    assert.deepEqual(
      JSON.parse(await app.run(['node', 'dist/entries.js'])),
      Object.values(PUBLIC_EXPORTS).map(({ values }) => values),
    );
  });

  if (app.stack.type === 'commonjs') {
    test('also compiles with "module": "commonjs", which ignores "exports"', async () => {
      // Jest's own types do not compile that way, so the test file stays out.
      const config = { extends: './tsconfig.json', exclude: ['src/*.spec.ts'] };
      app.write('tsconfig.build.json', JSON.stringify(config));
      await app.compile('-p', 'tsconfig.build.json', '--module', 'commonjs', '--esModuleInterop');
    });
  }

  for (const [name, expected] of Object.entries(PUBLIC_EXPORTS)) {
    test(`${name} declares its public names, each with TSDoc, and no other`, () => {
      const entry = manifest.exports[name.replace(manifest.name, '.')];
      const { types } = entry[app.stack.type === 'module' ? 'import' : 'require'];
      const file = path.join(app.folder, 'node_modules', manifest.name, types);
      assert.deepEqual(surfaceOf(file), { ...expected, undocumented: [] });
    });
  }
}

/** Steps that run in turn, beside those of other groups. */
function group(name: string, steps: () => void) {
  if (new RegExp(args.only).test(name)) describe(name, { concurrency: 1 }, steps);
}

describe('the package', { concurrency: 3 }, () => {
  after(() => redis.stop());

  group('as a tarball', () => {
    test('holds the two builds and their papers, and nothing else', () => {
      const isBuilt = /^dist\/(esm|cjs)\/.+\.(js|d\.ts)$/;
      const others = pack.files.map((file) => file.path).filter((file) => !isBuilt.test(file));
      assert.deepEqual(others.sort(), [
        'LICENSE',
        'README.md',
        'dist/cjs/package.json',
        'package.json',
      ]);
      assert.ok(pack.size < MAX_TARBALL_BYTES, `It has grown to ${pack.size} bytes.`);
    });

    test('has no entry point but the public ones', () => {
      const names = Object.keys(manifest.exports).map((key) => key.replace('.', manifest.name));
      const expected = [...Object.keys(PUBLIC_EXPORTS), `${manifest.name}/package.json`];
      assert.deepEqual(names.sort(), expected.sort());
    });

    test('passes publint', async () => {
      await run([tool('publint'), 'run', '--strict', tarball], { cwd: work });
    });

    test('passes are-the-types-wrong', async () => {
      await run([tool('attw'), '--format', 'ascii', tarball], { cwd: work });
    });
  });

  for (const stack of [NEST_11, NEST_12]) {
    group(`${stack.name}, from npm pack`, () => {
      const app = describeInstall(stack, 'with npm', (app) => app.addWithNpm(tarball));
      describeEntryPoints(app);
    });

    group(`${stack.name}, from a git URL`, () => {
      describeInstall(stack, 'with npm', (app) => app.addWithNpm(gitUrl));
    });

    group(`${stack.name}, in pnpm's strict layout`, () => {
      describeInstall(stack, 'with pnpm', (app) => app.addWithPnpm(tool('pnpm'), tarball));
    });
  }

  group(`${OLDEST.name}, from npm pack`, () => {
    describeInstall(OLDEST, 'with npm', (app) => app.addWithNpm(tarball));
  });
});
