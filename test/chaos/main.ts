// Behind `npm run chaos`. Exits with 1 if the transport broke a promise.
import path from 'node:path';
import { parseArgs } from 'node:util';
import { Logger } from '@nestjs/common';
import { canStepClock } from '../support/clock.js';
import { runChaos } from './run.js';
import { hasPassed, summarise } from './summary.js';

/** Each has just enough faults for every kind that its Redis can suffer. */
const SHORT = {
  single: { messages: 20_000, faults: 20, seconds: 16 },
  sentinel: { messages: 20_000, faults: 24, seconds: 26 },
  cluster: { messages: 20_000, faults: 24, seconds: 26 },
};
const LONG = { messages: 1_000_000, faults: 200, seconds: 240 };

const USAGE = `Usage: npm run chaos -- [options]
  --deployment D  single (default), sentinel or cluster
  --long          ${LONG.messages} messages and ${LONG.faults} faults, in place of a short run
  --messages N    confirm at least this many
  --faults N      cause this many
  --seconds N     spread both over this time
  --seed N        pick other faults (default 1)
  --package DIR   test the build of the package in this folder
  --keep DIR      copy the ledgers and Redis's AOFs there
  --ack-early     acknowledge before the work is done, which the checker has to catch
Each N is a whole number above 0.`;

function exitWithUsage(code: number): never {
  console.error(USAGE);
  process.exit(code);
}

const [text, flag] = [{ type: 'string' }, { type: 'boolean', default: false }] as const;
const { values } = parseArgs({
  options: {
    deployment: text,
    seed: text,
    messages: text,
    faults: text,
    seconds: text,
    package: text,
    keep: text,
    long: flag,
    'ack-early': flag,
    help: flag,
  },
});
if (values.help) exitWithUsage(0);
const deployment = (values.deployment ?? 'single') as keyof typeof SHORT;
if (!Object.hasOwn(SHORT, deployment)) exitWithUsage(2);
const size = values.long ? LONG : SHORT[deployment];
const numbers = {
  seed: Number(values.seed ?? 1),
  messages: Number(values.messages ?? size.messages),
  faults: Number(values.faults ?? size.faults),
  seconds: Number(values.seconds ?? size.seconds),
};
if (!Object.values(numbers).every((value) => Number.isInteger(value) && value > 0))
  exitWithUsage(2);

Logger.overrideLogger(false);
const options = {
  ...{ ...numbers, deployment, ackEarly: values['ack-early'], stepsClocks: canStepClock() },
  keep: values.keep,
  build: path.resolve(values.package ?? path.join(import.meta.dirname, '../..')),
};
const result = await runChaos(options);
console.log(summarise(options, result, process.uptime()));
process.exitCode = hasPassed(result) ? 0 : 1;
