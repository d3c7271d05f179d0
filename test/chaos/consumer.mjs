// One replica of a group. It consumes every lane that the group has.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { eventModule } from '../support/plain-module.mjs';
import { openLedger } from './ledger.mjs';
import * as plan from './plan.mjs';
import { connectionTo, importPackage } from './transport.mjs';

const VERY_SLOW_MS = 2500;

const { address, ledger, group, seed, ackEarly, perSecond, build } = JSON.parse(process.argv[2]);
const { RedisMqServer, RejectMessageException } = await importPackage(build);
const record = openLedger(ledger);

function workFor(lane, { id }, context) {
  const [fate, attempt] = [plan.fateOf(lane, id, seed), context.getAttempt()];
  const durationMs = { slow: lane.keys ? 10 : 200, 'very slow': VERY_SLOW_MS }[fate] ?? 0;
  const fails = fate === 'fails once' ? attempt === 1 : /fails|rejected/.test(fate);
  const note = (event) => record(event, lane.index, id, attempt);
  return { id, fate, durationMs, fails, note };
}

async function handle(lane, { id, fate, durationMs, fails, note }, context) {
  await note('start');
  if (durationMs > 0) await sleep(durationMs);
  await note(fails ? 'failure' : 'success');
  if (fails) throw fate === 'is rejected' ? new RejectMessageException(fate) : new Error(fate);
  if (lane.forwardsTo) {
    context.forward(lane.forwardsTo, plan.payloadOf(plan.laneNamed(lane.forwardsTo), id));
  }
}

/** A batch is a transaction: one that fails leaves no trace, unless it is a single message. */
async function handleBatch(lane, payloads, context) {
  const items = context.getBatch().map((item, place) => workFor(lane, payloads[place], item));
  const [first, ...rest] = items;
  if (rest.length > 0 && items.some(({ fails }) => fails)) throw new Error('rolled back');
  // All the time goes on the first, since the others' ACKs would have to wait for it anyway.
  const durationMs = Math.max(...items.map((item) => item.durationMs));
  await Promise.all(rest.map(({ note }) => note('joined')));
  await handle(lane, { ...first, durationMs }, context);
  await Promise.all(rest.flatMap(({ note }) => [note('start'), note('success')]));
}

function handlerFor(lane) {
  const run = (data, context) => {
    const work = lane.extras?.batch
      ? handleBatch(lane, data, context)
      : handle(lane, workFor(lane, data, context), context);
    // To the transport, a handler that has returned has succeeded.
    return ackEarly ? void work.catch(() => {}) : work;
  };
  const extras = lane.isLimited ? { rateLimit: plan.rateLimitFor(perSecond) } : lane.extras;
  return { pattern: lane.pattern, extras, run };
}

const lanes = plan.LANES.filter((lane) => plan.groupsOf(lane).includes(group));

async function serve(mode) {
  const module = eventModule(lanes.filter((lane) => lane.mode === mode).map(handlerFor));
  const strategy = new RedisMqServer({
    ...{ connection: connectionTo(address), mode, group, leaseMs: plan.LEASE_MS },
    retry: { attempts: plan.ATTEMPTS, initialMs: 50 },
  });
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

const apps = await Promise.all([...new Set(lanes.map(({ mode }) => mode))].map(serve));
process.once('SIGTERM', () => void Promise.all(apps.map((app) => app.close())));
fs.writeSync(1, '{"event":"ready"}\n');
