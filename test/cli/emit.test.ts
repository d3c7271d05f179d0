import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, describe, expect, test } from '@jest/globals';
import { RpcException } from '@nestjs/microservices';
import * as fc from 'fast-check';
import { Redis } from 'ioredis';
import { onRequest, range, Recorder, startCli, until, World } from '../support/index.js';

const MIB = 1024 * 1024;
const NUMBERS = ['10.50', '1e3', '-0', '1E+400', '0.1234567890123456789', '79297921056506055'];

const world = new World();
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'redis-mq-emit-'));
afterAll(() => fs.rmSync(folder, { recursive: true }));

const cli = (args: string[], input?: string | Buffer) =>
  startCli(world.redis.url, args, { input }).ended;
const emit = (args: string[], input?: string | Buffer) => cli(['emit', 'job', ...args], input);
const linesOf = (text: string) => text.split('\n').slice(0, -1);
const entries = () => world.redis.client.xrange('job', '-', '+');

function fileWith(content: string | Buffer) {
  const file = path.join(folder, 'input');
  fs.writeFileSync(file, content);
  return file;
}

async function expectRefusal(result: ReturnType<typeof cli>, reason: RegExp) {
  expect(await result).toEqual({ code: 2, out: '', err: expect.stringMatching(reason) });
  expect(await world.redis.client.exists('job')).toBe(0);
}

/** Emits, and gives the text of each payload as it reached Redis. */
async function payloadsAfter(mode: string, args: string[], input?: string) {
  const heard = new Recorder<string>();
  if (mode === 'pubsub') {
    const subscriber = new Redis(world.redis.url);
    world.defer(() => subscriber.disconnect());
    await subscriber.on('message', (_, text) => heard.push(text)).subscribe('job');
  }
  const { code, out } = await emit(['--mode', mode, ...args], input);
  expect(code).toBe(0);
  if (mode === 'streams') return (await entries()).map(([, fields]) => fields[1]);
  if (mode === 'list') {
    const elements = await world.redis.client.lrange('job', 0, -1);
    return elements.reverse().map((text) => text.replace(/^redis-mq:1 .*\n/, ''));
  }
  const packets = await heard.count(linesOf(out).length);
  return packets.map((text) => /"data":(.*),"redis-mq:1"/s.exec(text)?.[1] ?? text);
}

describe.each(['streams', 'list', 'pubsub'])('on %s', (mode) => {
  test('an argument is stored as it was written', async () => {
    const text = `{ "b": [${NUMBERS.join(', ')}], "1": "\\u00e9" }`;
    expect(await payloadsAfter(mode, [`\uFEFF ${text}\n`])).toEqual([text]);
  });

  test('a pretty-printed array is one message', async () => {
    const text = '[\r\n  10.50,\r\n  {"a": 1}\r\n]';
    expect(await payloadsAfter(mode, ['--file', fileWith(`${text}\r\n`)])).toEqual([text]);
  });

  test('JSON Lines are one message each, in order', async () => {
    const lines = [...NUMBERS, '"a\u2028b"', ...range(2500).map((n) => `{"n":${n}.0}`)];
    const file = fileWith(`\uFEFF\r\n${lines.join('\r\n \r\n')}`);
    expect(await payloadsAfter(mode, ['--file', file])).toEqual(lines);
  });

  test('--flat keeps the spelling of numbers', async () => {
    const lines = NUMBERS.map((text) => (mode === 'streams' ? `{"n":${text}}` : text));
    expect(await payloadsAfter(mode, ['--flat'], lines.join('\n'))).toEqual(NUMBERS);
  });

  test('--flat sends nothing if a later line does not suit the mode', async () => {
    const input = mode === 'streams' ? '{"a":1}\n2' : '1\n{"a":2}';
    await expectRefusal(emit(['--flat', '--mode', mode], input), /Line 2: .*fields/);
  });

  test('send asks line by line, and stops at the first error', async () => {
    const asked: number[] = [];
    const answer = (n: number) => {
      asked.push(n);
      return n > 0 ? n * 2 : Promise.reject(new RpcException('zero'));
    };
    await world.serve([onRequest('ask', answer)], { mode: mode as 'list' });
    expect(await cli(['send', 'ask', '--mode', mode, '--file', fileWith('1\n2\n\n0\n3')])).toEqual({
      code: 1,
      out: '2\n4\n',
      err: expect.stringMatching(/2 of 4 requests were answered\. Line 4: zero\n$/),
    });
    expect(asked).toEqual([1, 2, 0]);
  });
});

test('--flat tells numbers from digits in text', async () => {
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,25})(\.\d{1,25})?([eE][+-]?\d{1,3})?$/);
  const text = fc.string({ unit: fc.constantFrom(...'"\\1e.-,:é\n') });
  const rows = await fc.sample(fc.tuple(text, number), { seed: 1, numRuns: 300 });
  const lines = rows.map(([s, n]) => `{"s":${JSON.stringify(s)},"n":${n},"b":true}`);
  await emit(['--flat'], lines.join('\n'));
  expect((await entries()).map(([, fields]) => fields)).toEqual(
    rows.map(([s, n]) => ['s', s, 'n', n, 'b', 'true']),
  );
});

test('a lone CR ends a line in a file that has no LF', async () => {
  expect(await payloadsAfter('streams', [], '1.0\r2.0\r')).toEqual(['1.0', '2.0']);
});

test.each([[[]], [['-']], [['--file', '-']]])('stdin with %p prints each id', async (args) => {
  const text = await emit(args, '1\n2\n');
  const json = await emit([...args, '--json'], '3\n4\n');
  const ids = [...linesOf(text.out), ...linesOf(json.out).map((line) => JSON.parse(line).id)];
  expect(ids).toHaveLength(4);
  expect(ids).toEqual((await entries()).map(([id]) => id));
});

describe('nothing is sent', () => {
  test.each<[string, string[], RegExp]>([
    ['1\n\n{"a":}\n4', [], /Line 3: .*not JSON/],
    ['{"a":1\n{"a":2}\n', [], /Line 1: .*not JSON/],
    ['\n{"a":\n{"a":2}\n{"a":3}', [], /Line 2: .*not JSON/],
    ['id,name\n1,a', [], /Line 1: .*not JSON/],
    ['{\n  "a": 1,\n  "b": NaN,\n  "c": 3\n}', [], /Line 3: .*not JSON/],
    ['[\n{"a":1}\n{"a":2}\n]', [], /Line 3: .*not JSON/],
    ['{\n  "a": 1,\n  "b": 2\n', [], /Line 3: .*not JSON/],
    ['{\n  "a": 1\n}\n{\n  "a": 2\n}', [], /Line 4: .*jq -c/],
    ['{\r"a": 1,\r"b": x\r}', [], /Line 3: .*not JSON/],
    ['{"a": [\n1\n],\n"b": x}', [], /Line 4: .*not JSON/],
    ['1\nnull', [], /Line 2: .*null/],
    ['1\n\x1b[2J', [], /Line 2: [^\p{Cc}]*\n$/u],
    [' \r\n\n', [], /empty/],
    ['1\n2', ['--id', 'x'], /--id .* 2 /],
    ['{"a":1}\n{"a":{"b":1}}', ['--flat'], /Line 2: Field "a" has no flat form/],
    ['{"a":1}\n{"redis-mq:1":1}', ['--flat'], /Line 2: .*envelope/],
    ['{"a":1}\n{"a":2}', ['--flat', '--key', 'k'], /error: A flat message has no room/],
    ['1', ['2'], /payload or --file, not both/],
    ['1', ['--file', 'other'], /one file/],
  ])('for the file %j with %p', (content, args, reason) =>
    expectRefusal(emit(['--file', fileWith(content), ...args]), reason),
  );

  test('for a file that cannot be read as text', async () => {
    await expectRefusal(emit(['--file', path.join(folder, 'no')]), /no" does not exist/);
    await expectRefusal(emit(['--file', folder]), /is a folder/);
    for (const text of ['\uFEFF{}', '{}']) {
      await expectRefusal(emit(['--file', fileWith(Buffer.from(text, 'utf16le'))]), /UTF-16/);
    }
  });

  test('past a limit', async () => {
    await expectRefusal(emit([], `1\n"${'a'.repeat(16 * MIB)}"`), /Line 2: .*16 MiB/);
    await expectRefusal(emit([], `[\n"${'a'.repeat(16 * MIB)}"]`), /16 MiB/);
    await expectRefusal(emit([], '1\n'.repeat(2_000_001)), /2,000,000 lines/);
    const file = fileWith('');
    fs.truncateSync(file, 256 * MIB + 1);
    await expectRefusal(emit(['--file', file]), /256 MiB/);
  });

  test.each(['order.json', 'ORDERS.JSONL', '@order', './order', 'C:\\in\\order', 'LICENSE'])(
    'for the argument %s, which is pointed to --file',
    (argument) => expectRefusal(emit([argument]), /looks like a file.*--file/),
  );

  test('for an argument that is bare text, or several values', async () => {
    await expectRefusal(emit(['hello']), /Text needs quotes/);
    await expectRefusal(emit(['1\n2']), /not one JSON value/);
  });
});

describe('an emit that ends midway says how many were stored', () => {
  const input = `"${'a'.repeat(100)}"\n`.repeat(100_000);
  const storedIn = (err: string) => Number(/(\d+) of 100000 messages were stored/.exec(err)?.[1]);
  const hasBegun = () => world.redis.client.exists('job');

  test('when Redis is full', async () => {
    const { client } = world.redis;
    const used = Number(/used_memory:(\d+)/.exec(await client.info('memory'))![1]);
    await client.config('SET', 'maxmemory', used + 3 * MIB);
    world.defer(() => client.config('SET', 'maxmemory', '0'));
    const { code, out, err } = await emit([], input);
    const stored = await client.xlen('job');
    expect(stored).toBeGreaterThan(0);
    expect([code, storedIn(err), linesOf(out).length]).toEqual([1, stored, stored]);
    expect(err).toMatch(/Line \d+: .*maxmemory/);
  });

  test('when Redis stops answering', async () => {
    const proxy = await world.proxy();
    const { ended } = startCli(proxy.url, ['emit', 'job', '--timeout', '2s'], { input });
    await until(hasBegun);
    proxy.dropReplies();
    const { code, out, err } = await ended;
    expect([code, storedIn(err)]).toEqual([1, linesOf(out).length]);
    expect(err).toMatch(/\d+ more may have been/);
  });

  test('on Ctrl-C', async () => {
    const started = startCli(world.redis.url, ['emit', 'job'], { input });
    await until(hasBegun);
    const { code, err } = await started.interrupt();
    expect([code, storedIn(err)]).toEqual([1, await world.redis.client.xlen('job')]);
  });
});
