// One replica of a group. It consumes every lane that the group has.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { RedisMqServer, RejectMessageException } from 'nestjs-redis-mq';
import { eventModule } from '../support/plain-module.mjs';
import { openLedger } from './ledger.mjs';
import { ATTEMPTS, fateOf, groupsOf, LANES, LEASE_MS, MODES } from './plan.mjs';

const { connection, ledger, group, seed, ackEarly } = JSON.parse(process.argv[2]);
const record = openLedger(ledger);

async function handle(lane, id, attempt) {
  const fate = fateOf(lane, id, seed);
  await record('start', lane.index, id, attempt);
  if (fate === 'slow') await sleep(lane.kind === 'ordered' ? 10 : 200);
  const succeeds = fate === 'fails once' ? attempt > 1 : fate === 'succeeds' || fate === 'slow';
  await record(succeeds ? 'success' : 'failure', lane.index, id, attempt);
  if (!succeeds) throw fate === 'is rejected' ? new RejectMessageException(fate) : new Error(fate);
}

function handlerFor(lane) {
  const run = ({ id }, context) => {
    const work = handle(lane, id, context.getAttempt());
    // To the transport, a handler that has returned has succeeded.
    return ackEarly ? void work.catch(() => {}) : work;
  };
  return { pattern: lane.pattern, extras: lane.extras, run };
}

async function serve(mode) {
  const module = eventModule(LANES.filter((lane) => lane.mode === mode).map(handlerFor));
  const retry = { attempts: ATTEMPTS, initialMs: 50 };
  const strategy = new RedisMqServer({ connection, mode, group, retry, leaseMs: LEASE_MS });
  const app = await NestFactory.createMicroservice(module, { strategy, logger: false });
  // Redis may be down just now. An orchestrator would start the process again.
  while (
    !(await app.listen().then(
      () => true,
      () => sleep(200),
    ))
  );
  return app;
}

const apps = await Promise.all(MODES.filter((mode) => groupsOf(mode).includes(group)).map(serve));
process.once('SIGTERM', () => void Promise.all(apps.map((app) => app.close())));
fs.writeSync(1, '{"event":"ready"}\n');
