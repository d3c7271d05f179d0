import fs from 'node:fs';
import { inspect } from 'node:util';
import { expect } from '@jest/globals';
import { RedisMqRecordBuilder, RejectMessageException } from 'nestjs-redis-mq';
import type { RedisMqMode } from 'nestjs-redis-mq';
import { lastValueFrom, NEVER } from 'rxjs';
import {
  deferred,
  emitAll,
  failureOf,
  onEvent,
  onRequest,
  QUEUE,
  range,
  Recorder,
  scenario,
  startCluster,
  STORED_MODES,
  until,
} from '../support/index.js';
import type { Harness } from '../support/index.js';

const ALL: RedisMqMode[] = [...STORED_MODES, 'pubsub'];
const PAGE = fs.readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
const PREFIX = { prefix: 'shop:' };

function documentedRules(user: string) {
  const [, words] = new RegExp(`^redis-cli ACL SETUSER ${user} ([^\`]+)`, 'm').exec(PAGE)!;
  return words!.replace(/['\\]/g, '').trim().split(/\s+/);
}

/** Applies the page's `ACL SETUSER` command of this section to the user, and connects the scene as it. */
async function useDocumentedUser(world: Harness, user: string, section = user) {
  const rules = documentedRules(section);
  await world.redis.client.call('ACL', 'SETUSER', user, ...rules);
  world.connection = { ...world.redis.connection, username: user, password: 'password' };
  return rules;
}

async function expectNothingDenied({ redis }: Harness) {
  const entries = (await redis.client.call('ACL', 'LOG', 100)) as string[][];
  const denied = entries.map((entry) => entry[entry.indexOf('object') + 1]!);
  // ioredis offers its name and version, and ignores a refusal.
  expect(denied.filter((name) => !name.startsWith('client'))).toEqual([]);
}

async function expectRoundTrip(world: Harness, options = {}) {
  const seen = new Recorder();
  const methods = [onEvent('job', (data) => seen.push(data)), onRequest('ask', (n) => n * 2)];
  await world.serve(methods, options);
  const client = world.client(options);
  await world.emitJobs(['event'], client);
  expect(await seen.count(1)).toEqual(['event']);
  expect(await lastValueFrom(client.send('ask', 21))).toBe(42);
}

scenario('events and requests work over TLS', (world) => expectRoundTrip(world), {
  redis: { tls: true, password: 'secret' },
  modes: ALL,
});

scenario(
  'a certificate that is not trusted is refused by name',
  async (world) => {
    const error = await failureOf(world.consume({ connection: world.redis.url }));
    expect(error.message).toMatch(/self.signed certificate/);
  },
  { redis: { tls: true }, modes: ['streams'] },
);

scenario(
  'a wrong password fails at once, and is never shown',
  async (world) => {
    const connection = world.redis.url.replace('secret', 'mistaken');
    const errors = [
      await failureOf(world.consume({ connection })),
      await failureOf(world.emitJobs([1], world.client({ connection }))),
    ];
    expect(errors).toMatchObject([{ code: 'AUTHENTICATION' }, { code: 'AUTHENTICATION' }]);
    expect(inspect([errors, world.serverLogs, world.clientLogs], { depth: 9 })).not.toContain(
      'mistaken',
    );
  },
  { redis: { password: 'secret' }, modes: ['streams'] },
);

/** Each way to produce, consume, fail and recover. */
async function useEveryFeature(world: Harness) {
  const isStream = world.mode === 'streams';
  const seen = new Recorder<unknown>();
  const client = world.client(PREFIX);
  const emit = (pattern: string, ...payloads: unknown[]) => emitAll(client, pattern, payloads);
  const record = (data: string) => new RedisMqRecordBuilder(data);

  const victim = await world.spawn({ hang: true, options: PREFIX });
  await emit('job', 'recovered');
  await victim.seen('start').count(1);
  await victim.end('SIGKILL');

  const overtaken = deferred();
  const cancelled = deferred<string>();
  const push = (data: unknown) => seen.push(data);
  const { app } = await world.serve(
    [
      onEvent('job', push, isStream ? { retention: { maxLength: 1 } } : {}),
      onEvent('ordered', push, { ordered: true }),
      onEvent('once', push, { idempotent: true }),
      onEvent('limited', push, { rateLimit: { max: 1, perMs: 100 } }),
      onEvent('batch', push, { batch: { size: 2, waitMs: 50 } }),
      onEvent('forward', (data, context) => context.forward('job', data)),
      onEvent('unordered', (n) => (n === 0 ? overtaken.promise : push(n))),
      onEvent('retried', (data, context) => {
        if (context.getAttempt() < 3) throw new Error('Once more.');
        push(data);
      }),
      onEvent('rejected', () => Promise.reject(new RejectMessageException('no'))),
      onRequest('ask', (n) => n * 2),
      onRequest('queued', () => overtaken.promise, { ordered: true }),
      onRequest('endless', (_, context) => {
        context.getSignal().onabort = () => cancelled.resolve(context.getSignal().reason.code);
        push('endless');
        return NEVER;
      }),
    ],
    { ...PREFIX, retry: { initialMs: 20 } },
  );

  await emit('job', record('deduplicated').setId('a').build(), record('no').setId('a').build());
  await emit('job', record('delayed').setDelay(50).build());
  await emit('job', record('no').setId('b').setDelay(600_000).build());
  expect(await client.cancel('job', 'b')).toBe(true);
  await emit('limited', 'limited 1', 'limited 2', record('no').setTtl(1).build());
  await emit('unordered', 0, 1);
  for (const pattern of ['ordered', 'once', 'batch', 'forward', 'retried', 'rejected']) {
    await emit(pattern, pattern);
  }
  expect(await lastValueFrom(client.send('ask', 21))).toBe(42);
  const blocked = await until(async () => {
    const connections = String(await world.redis.client.client('LIST'));
    const rows = [...connections.matchAll(/^id=(\d+) .* cmd=brpoplpush/gm)];
    return rows.length > 0 && rows;
  });
  for (const [, id] of blocked) {
    await world.redis.client.client('KILL', 'ID', id!);
  }
  expect(await lastValueFrom(client.send('ask', 1))).toBe(2);
  const endless = client.send('endless', 1).subscribe();
  await seen.count(12);
  endless.unsubscribe();
  expect(await cancelled.promise).toBe('CANCELLED');
  // The second waits in a lane until it is overdue, and loses its payload there.
  const hasty = world.client({ ...PREFIX, timeoutMs: 3000 });
  await hasty.connect();
  await Promise.all([1, 2].map((n) => failureOf(world.send('queued', n, hasty))));
  await until(
    async () => (await world.redis.client.info('commandstats')).includes('cmdstat_lset'),
    { timeoutMs: 60_000 },
  );
  overtaken.resolve();
  expect(seen.items).not.toContain('no');

  const unheard = client.send('unheard', 1).subscribe();
  const length = () => world.redis.client[isStream ? 'xlen' : 'llen']('shop:unheard');
  await until(length);
  unheard.unsubscribe();
  await until(async () => (await length()) === 0);
  const confirming = world.client({ ...PREFIX, confirm: { replicas: 1 }, timeoutMs: 5000 });
  const unconfirmed = await failureOf(emitAll(confirming, 'unheard', [1]));
  expect(unconfirmed.message).toContain('0 of 1 replicas');
  await app.close();
}

scenario(
  'the documented ACL is enough for every feature, and allows nothing unused',
  async (world) => {
    const rules = await useDocumentedUser(world, `shop-${world.mode}`);
    await useEveryFeature(world);
    await expectNothingDenied(world);

    const stats = await world.redis.client.info('commandstats');
    const commands = rules.filter((rule) => rule.startsWith('+')).map((rule) => rule.slice(1));
    expect(commands.filter((name) => !new RegExp(`cmdstat_${name}[:|]`).test(stats))).toEqual([]);
  },
);

scenario(
  'the documented ACL is enough for events, globs and requests',
  async (world) => {
    await useDocumentedUser(world, 'shop-pubsub');
    await expectRoundTrip(world, PREFIX);
    const seen = new Recorder();
    const { app } = await world.serve([onEvent('news.*', (data) => seen.push(data))], PREFIX);
    await emitAll(world.client(PREFIX), 'news.today', ['glob']);
    await emitAll(world.client(PREFIX), 'nobody', ['unheard']);
    expect(await seen.count(1)).toEqual(['glob']);
    await app.close();
    await expectNothingDenied(world);
  },
  { modes: ['pubsub'] },
);

scenario('a user with no channels gets one warning, and recovery by lease', async (world) => {
  const user = `shop-${world.mode}`;
  await useDocumentedUser(world, user);
  await world.redis.client.call('ACL', 'SETUSER', user, 'resetchannels');
  const options = { ...PREFIX, leaseMs: 3000 };
  const victim = await world.spawn({ hang: true, options });
  await world.emitJobs(range(3), world.client(PREFIX));
  await victim.seen('start').count(3);
  const { seen } = await world.consume(options);
  expect(world.serverLogs.items).toEqual([expect.stringContaining('may not subscribe')]);

  await victim.end('SIGKILL');
  expect(await seen.count(3)).toEqual(range(3));
});

scenario('the documented ACL is enough for the admin', async (world) => {
  await useDocumentedUser(world, 'operator', `shop-${world.mode}`);
  await useDocumentedUser(world, 'operator', 'shop-admin');
  const admin = world.admin({ mode: world.mode, ...PREFIX });
  world.operator = admin;
  const reject = onEvent('job', () => Promise.reject(new RejectMessageException('no')));
  const { app } = await world.serve([reject], PREFIX);
  await world.emitJobs(range(2), world.client(PREFIX));
  await admin.drained(QUEUE);
  await admin.pause(QUEUE);
  await world.emitJobs([2], world.client(PREFIX));

  const [first, second] = await world.deadLetters();
  await admin.replay({ ...QUEUE, ids: [first!.id] });
  await admin.discard({ ...QUEUE, ids: [second!.id] });
  expect(await admin.stats()).toMatchObject([{ waiting: 2, dead: 0 }]);
  await admin.resume(QUEUE);
  await app.close();
  if (world.mode === 'streams') await admin.seek({ ...QUEUE, to: 'newest' });
  await admin.removeGroup({ ...QUEUE, force: true });
  await expectNothingDenied(world);
});

scenario(
  'the documented ACL is enough on a Cluster',
  async (world) => {
    const cluster = await startCluster({ replicas: false });
    world.defer(() => cluster.stop());
    const additions = PAGE.replaceAll('\\|', '|').match(/\+cluster\|\w+/g)!;
    const rules = [...documentedRules('shop-streams'), ...additions];
    for (const { client } of cluster.nodes) await client.call('ACL', 'SETUSER', 'shop', ...rules);
    const redisOptions = { username: 'shop', password: 'password' };
    world.connection = cluster.connection({ redisOptions });

    await expectRoundTrip(world, PREFIX);
    for (world.redis of cluster.nodes) await expectNothingDenied(world);
  },
  { redis: false, modes: ['streams'] },
);

scenario(
  'a server and a client use the documented number of connections, and give them back',
  async (world) => {
    const become = (count: number) =>
      until(async () => Number(await world.redis.info('connected_clients')) === count + 1, {
        what: `${count} connections beside the test's own`,
      });
    const { app } = await world.serve(range(5).map((n) => onRequest(`ask${n}`, () => n)));
    const ofServer = { streams: 3, list: 2 + 5, pubsub: 2 }[world.mode];
    await become(ofServer);
    const client = world.client();
    await world.emitJobs([1], client);
    await become(ofServer + 1);
    await lastValueFrom(client.send('ask1', 1));
    await become(ofServer + 2);
    await Promise.all([app.close(), client.close()]);
    await become(0);
  },
  { modes: ALL },
);
