import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { RpcException } from '@nestjs/microservices';
import { of } from 'rxjs';
import {
  abandon,
  emitAll,
  onEvent,
  onRequest,
  poison,
  QUEUE,
  range,
  Recorder,
  startCli,
  until,
  World,
} from '../support/index.js';
import type { CliOptions } from '../support/index.js';

const world = new World();
const words = (line: string | string[]) => (Array.isArray(line) ? line : line.split(' '));

function start(line: string | string[], options?: CliOptions, url = world.redis.url) {
  const started = startCli(url, words(line), options);
  world.defer(started.interrupt);
  return started;
}
const cli = (...args: Parameters<typeof start>) => start(...args).ended;
const cliJson = async (line: string) => JSON.parse((await cli(`${line} --json`)).out);

test('the installed command prints results, and exits with their code', async () => {
  const { bin, version } = JSON.parse(readFileSync('package.json', 'utf8'));
  const env = { ...process.env, REDIS_URL: world.redis.url };
  const exec = (...args: string[]) =>
    promisify(execFile)(process.execPath, [bin['redis-mq'], ...args], { env });
  await Promise.all([
    expect(exec('--version')).resolves.toMatchObject({ stdout: `${version}\n` }),
    expect(exec('pause', 'no', 'no')).rejects.toMatchObject({ code: 4, stdout: '' }),
  ]);
});

test("the main entry loads none of the CLI's dependencies", async () => {
  const script = "require('nestjs-redis-mq'); console.log(Object.keys(require.cache).join())";
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', script]);
  expect(stdout).toContain('admin.js');
  expect(stdout).not.toMatch(/[/\\](commander|cli-table3|cli-progress|cli)[/\\]/);
});

test('stats prints a table, or what the API returns', async () => {
  await abandon(world, [1]);
  expect(await cliJson('stats')).toEqual(await world.admin().stats());
  await world.emitJobs([1, 2], world.client());
  const [head, row] = (await cli('stats job')).out.split('\n');
  expect(head).toMatch(/^PATTERN +GROUP +MODE +WAITING +RUNNING +RETRYING +DELAYED +DEAD/);
  expect(row).toMatch(/^job +test +streams +2 +0 +0 +0 +1 .* 0 +no consumer, blocks retention$/);
  expect((await cli('stats', { env: { REDIS_MQ_PREFIX: 'x:' } })).out).toMatch(/^No patterns/);
});

test('stats --watch goes on through an outage', async () => {
  const proxy = await world.proxy();
  const watch = start('stats --watch --interval 20ms --timeout 1s', {}, proxy.url);
  await until(() => watch.output.out.includes('No patterns'));
  proxy.refuse();
  proxy.cut();
  await until(() => watch.output.err !== '');
  await world.emitJobs([1], world.client());
  await proxy.heal();
  await until(() => /DONE\/S.*\njob/.test(watch.output.out));
  expect((await watch.interrupt()).code).toBe(0);
});

test('tail prints stored and new messages', async () => {
  const ids = await world.emitJobs(['a', 'b'], world.client());
  const tail = start('tail job -n 1');
  await until(() => tail.output.out);
  const [id] = await world.emitJobs([{ c: 1 }], world.client());
  await until(() => tail.output.out.includes(id!));
  expect(await tail.interrupt()).toMatchObject({
    code: 0,
    out: `${ids[1]}  "b"\n${id}  {"c":1}\n`,
  });
});

describe('emit and send', () => {
  test("emit follows the pattern's mode, and passes on the record's options", async () => {
    const seen = new Recorder();
    const handler = onEvent({ a: 1, b: 2 }, (data, context) =>
      seen.push([data, context.getId(), context.getHeaders()]),
    );
    await world.serve([handler], { mode: 'list' });
    const result = await cli('emit {"b":2,"a":1} --id x -H h=a=b --delay 1ms', {
      input: '\uFEFF[1]\r\n',
    });
    expect(result).toEqual({ code: 0, out: 'x\n', err: '' });
    expect(await seen.count(1)).toEqual([[[1], 'x', { h: 'a=b' }]]);
  });

  test.each<[string | Buffer, RegExp]>([
    ['', /empty/],
    ['hello', /not JSON/],
    ['null', /null/],
    [Buffer.from('"é"', 'latin1'), /not UTF-8/],
  ])('emit refuses %p and stores nothing', async (input, reason) => {
    expect(await cli('emit job', { input })).toMatchObject({
      code: 2,
      err: expect.stringMatching(reason),
    });
    expect(await world.redis.client.exists('job')).toBe(0);
  });

  test("send prints each reply, or the handler's error", async () => {
    const answer = (n: number) => (n > 0 ? of(n, { n }) : Promise.reject(new RpcException('zero')));
    await world.serve([onRequest('ask', answer)]);
    expect(await cli('send ask 2')).toMatchObject({ code: 0, out: '2\n{"n":2}\n' });
    expect(await cli('send ask 0')).toMatchObject({ code: 1, err: 'error: zero\n' });
  });
});

describe('dead', () => {
  test('list pages and filters, and show gives the stack', async () => {
    const ids = await abandon(world, ['red', 'green', 'blue']);
    const first = await cli('dead list job test -n 2');
    expect(first.out).toMatch(/"red"\n.*"green"\n$/);
    const rest = await cliJson(`dead list job test ${/--cursor \d+/.exec(first.err)![0]}`);
    expect(rest).toMatchObject({ items: [{ data: 'blue' }], cursor: null });
    expect((await cliJson('dead list job test --error GREEN')).items).toHaveLength(1);
    expect((await cli(`dead show job test ${ids[0]}`)).out).toMatch(/Payload:\n {2}"red"\nStack:/);
    expect((await cli('dead show job test other')).code).toBe(4);
  });

  test('replay needs a selection, reports missing ids, and draws progress on a terminal', async () => {
    const ids = await abandon(world, range(450));
    expect((await cli('dead replay job test')).code).toBe(2);
    expect((await cli(`dead replay job test ${ids[0]} --all`)).code).toBe(2);
    expect(await cli(`dead replay job test ${ids[0]} other --json`)).toMatchObject({
      code: 4,
      out: '{"replayed":1}\n',
    });
    const all = await cli('dead replay job test --all', { isTTY: true });
    expect(all).toMatchObject({
      out: 'Dead letters replayed: 449.\n',
      err: expect.stringMatching(/\d%/),
    });
  });
});

test.each([
  ['dead discard job test --all', { dead: 0 }],
  ['seek job test --back 1h', { waiting: 1 }],
  ['remove-group job test --force', { group: null }],
])('%s acts only after a yes', async (line, after) => {
  await abandon(world, [1]);
  const before = await cliJson('stats');
  expect(await cli(line, { input: 'y\n' })).toMatchObject({
    code: 2,
    err: expect.stringContaining('--yes'),
  });
  for (const input of ['n\n', '\n', ''])
    expect((await cli(line, { input, isTTY: true })).code).toBe(1);
  expect(await cliJson('stats')).toEqual(before);
  expect((await cli(line, { input: 'y\n', isTTY: true })).code).toBe(0);
  expect(await cliJson('stats')).toMatchObject([after]);
});

test('pause and resume act on the group', async () => {
  await abandon(world);
  await cli('pause job test');
  expect(await cliJson('stats')).toMatchObject([{ paused: true }]);
  await cli('resume job test');
  expect(await cliJson('stats')).toMatchObject([{ paused: false }]);
});

test('doctor gives each fault a fix, and fails on a problem', async () => {
  expect(await cli('doctor')).toMatchObject({
    code: 0,
    out: expect.stringMatching(/appendonly yes/),
  });
  expect((await cli('doctor --strict')).code).toBe(1);
  await abandon(world, [1]);
  await world.emitJobs([2], world.client());
  const { client } = world.redis;
  await client.config('SET', 'maxmemory', '1gb');
  await client.config('SET', 'maxmemory-policy', 'allkeys-lru');
  world.defer(() => client.config('SET', 'maxmemory', '0'));
  const { code, out } = await cli('doctor');
  expect(code).toBe(1);
  expect(out).toMatch(/^problem +eviction .*allkeys-lru.*\n +Fix: .*noeviction/m);
  expect(out).toMatch(/^problem +queues +"job" "test": No live consumer.*\n +Fix: .*remove-group/m);
  expect(out).toMatch(/^warning +queues .*Dead letters: 1/m);
});

test('dashboard serves until it is interrupted', async () => {
  const dashboard = start('dashboard --read-only');
  const url = (await until(() => dashboard.output.out)).trim();
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=/);
  expect((await fetch(url)).status).toBe(200);
  expect((await dashboard.interrupt()).code).toBe(0);
});

test('escape codes in patterns, groups, payloads and errors do nothing', async () => {
  const text = 'a\x1b[2J\x9b31m\r\x07\u202eb';
  const queue = { pattern: text, group: text };
  await world.serve([onEvent(text, poison)], { group: text });
  const [id] = await emitAll(world.client(), text, [text]);
  await world.admin().drained(queue);
  const lines = [
    ['stats'],
    ['doctor'],
    ['tail', text, '--no-follow'],
    ['dead', 'list', text, text],
    ['dead', 'show', text, text, id!],
    ['dead', 'discard', text, text, '--all'],
    ['pause', text, QUEUE.group],
    [text],
  ];
  for (const line of lines.flatMap((line) => [line, [...line, '--json']])) {
    const { out, err } = await cli(line);
    expect(out + err).toContain('\\u009b');
    expect((out + err).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(await cliJson('stats')).toMatchObject([queue]);
});

test('a password is never printed, wherever its URL is put', async () => {
  const url = `redis://nobody:s3cret@127.0.0.1:${world.redis.port}`;
  const cases: [string, number][] = [
    [`stats --url ${url}`, 3],
    [`stats --url ${url}/x`, 2],
    [`stats --url ${url.replace('s3cret', 's3cret%')}`, 2],
    [`stats --ulr=${url}`, 2],
    [`stats --timeout ${url}`, 2],
    [`stats ${url}`, 4],
    [url, 2],
  ];
  for (const [line, expected] of cases) {
    const { code, out, err } = await cli(line);
    expect([line, code, (out + err).includes('s3cret')]).toEqual([line, expected, false]);
  }
  expect(await cli('--help', {}, url)).toMatchObject({
    code: 0,
    out: expect.not.stringContaining('s3cret'),
  });
});
