// A service that consumes "job" with the built package, and prints what it does as JSON lines.
// Its one argument is a ConsumerSetup (see child.ts).
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { RedisMqClient, RedisMqServer } from 'nestjs-redis-mq';
import { eventModule } from './plain-module.mjs';

const setup = JSON.parse(process.argv[2]);

// Synchronous, so that a SIGKILL cannot swallow a line about something that has happened.
const tell = (event, details) =>
  fs.writeSync(1, `${JSON.stringify({ event, at: Date.now(), ...details })}\n`);

if (setup.container) {
  os.hostname = () => 'container';
  syncBuiltinESMExports();
  Object.defineProperty(process, 'pid', { value: 424_242_424 });
}

class Database {
  isOpen = true;

  async onModuleDestroy() {
    this.isOpen = false;
    tell('destroyed');
    await sleep(200);
  }

  write() {
    if (!this.isOpen) throw new Error('The database is closed.');
  }
}

let hasStalled = false;

async function run(data, context, database) {
  const details = { data, id: context.getId(), attempt: context.getAttempt() };
  const signal = context.getSignal();
  signal.addEventListener('abort', () => tell('abort', { ...details, code: signal.reason.code }));
  tell('start', details);
  if (setup.hang) await new Promise(() => {});
  await sleep(setup.workMs ?? 0);
  if (data === 'poison') process.kill(process.pid, 'SIGKILL');
  if (setup.stallMs && !hasStalled) {
    hasStalled = true;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, setup.stallMs);
  }
  try {
    database.write();
  } catch (error) {
    tell('fail', details);
    throw error;
  }
  const { connection, mode } = setup.options;
  if (setup.emits) new RedisMqClient({ connection, mode }).emit('next', data);
  tell('end', details);
}

const module = eventModule([{ pattern: 'job', ...setup, run }], Database);
const strategy = new RedisMqServer(setup.options);
const interceptor = { intercept: (_context, next) => next.handle() };
let app;
if (setup.hybrid) {
  app = await NestFactory.create(module, { logger: false });
  app.useGlobalInterceptors(interceptor);
  app.connectMicroservice({ strategy }, { inheritAppConfig: true });
} else {
  app = await NestFactory.createMicroservice(module, { strategy, logger: false });
  app.useGlobalInterceptors(interceptor);
}
if (!setup.signals) app.enableShutdownHooks();
if (setup.signals === 'app') process.once('SIGTERM', () => tell('signal'));
if (setup.signals === 'signal-exit')
  (await import('signal-exit')).onExit(() => void tell('signal'));
// Unlike Nest's signal handlers, this leaves the process to end by having nothing left to do.
process.stdin.once('data', () => void app.close().then(() => tell('closed'))).unref();

await (setup.hybrid ? (await app.init()).startAllMicroservices() : app.listen());
tell('ready');
