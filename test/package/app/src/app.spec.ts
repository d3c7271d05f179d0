import 'reflect-metadata';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import type { INestMicroservice } from '@nestjs/common';
import type { MicroserviceOptions } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { RedisMqAdmin, RedisMqClient, RedisMqRecordBuilder, RedisMqServer } from 'nestjs-redis-mq';
import { firstValueFrom, lastValueFrom, take, toArray } from 'rxjs';
import { AppModule, Journal, redis } from './app.module.js';

let app: INestMicroservice;
let server: RedisMqServer;
let client: RedisMqClient;
let journal: Journal;
let admin: RedisMqAdmin;

const lines = (count: number) => lastValueFrom(journal.lines.pipe(take(count), toArray()));

async function deadLettersAfterEmitting(pattern: string) {
  const died = new Promise((resolve) => server.on('deadLetter', resolve));
  await lastValueFrom(client.emit(pattern, { amount: 5 }));
  await died;
  return (await admin.deadLetters({ pattern, group: 'shop' })).items;
}

beforeEach(async () => {
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  server = new RedisMqServer({ ...redis, group: 'shop' });
  app = module.createNestMicroservice<MicroserviceOptions>({ strategy: server, logger: false });
  server.drainBeforeShutdown(app);
  await app.listen();
  client = app.get('BUS');
  journal = app.get(Journal);
  admin = new RedisMqAdmin(redis);
});

afterEach(async () => {
  await app.close();
  await admin.close();
});

test('an event reaches its handler', async () => {
  const record = new RedisMqRecordBuilder({ name: 'world' }).setId('first').build();
  expect(await lastValueFrom(client.emit('greet', record))).toBe('first');
  expect(await lines(1)).toEqual(['world first true']);
});

test('a request gets its reply', async () => {
  expect(await lastValueFrom(client.send<number>({ cmd: 'sum' }, [1, 2, 3]))).toBe(6);
});

test('a failed handler runs again', async () => {
  await lastValueFrom(client.emit('flaky', {}));
  expect(await lines(3)).toEqual(['attempt 1', 'attempt 2', 'attempt 3']);
});

test('a dead letter keeps the error that the handler threw', async () => {
  const error = {
    name: 'CardDeclinedError',
    message: 'The card has expired',
    stack: expect.stringContaining('AppController.charge'),
  };
  expect(await deadLettersAfterEmitting('charge')).toMatchObject([
    { data: { amount: 5 }, attempts: 3, error },
  ]);
});

test('a rejected message is not retried', async () => {
  expect(await deadLettersAfterEmitting('refuse')).toMatchObject([
    { attempts: 1, error: { message: 'Never' } },
  ]);
});

test('a hybrid app lets its handler finish before it destroys a provider', async () => {
  // A standalone close() drains first anyway. Only here does the transport make the difference.
  await app.close();
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const hybrid = module.createNestApplication({ logger: false });
  server = new RedisMqServer({ ...redis, group: 'shop' });
  hybrid.connectMicroservice<MicroserviceOptions>({ strategy: server });
  await hybrid.startAllMicroservices();
  await hybrid.init();
  journal = hybrid.get(Journal);

  await lastValueFrom(hybrid.get<RedisMqClient>('BUS').emit('slow', {}));
  await firstValueFrom(journal.lines);
  const closed = hybrid.close();
  // By the end of a round trip to Redis, Nest alone would have destroyed the providers.
  await admin.stats();
  journal.release.next();
  await closed;
  expect(await lines(3)).toEqual(['started', 'finished', 'destroyed']);
});
