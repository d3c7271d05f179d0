// Emits to every lane at a steady rate until SIGTERM, and records how each emit ended.
import 'reflect-metadata';
import fs from 'node:fs';
import { Logger } from '@nestjs/common';
import { clock, openLedger } from './ledger.mjs';
import { BURST_MS, idOf, LANES, MODES, payloadOf, WHEEL } from './plan.mjs';
import { connectionTo, importPackage } from './transport.mjs';

const TICK_MS = 20;
/** The codes that promise that the message was not stored, and never will be. */
const REFUSALS = ['TIMEOUT', 'BUFFER_FULL', 'OUT_OF_MEMORY'];

const { address, ledger, number, perSecond, producers, build } = JSON.parse(process.argv[2]);
const { RedisMqClient, RedisMqRecordBuilder } = await importPackage(build);
const connection = connectionTo(address);
const record = openLedger(ledger);
Logger.overrideLogger(false);

// Shorter than the longest faults, so that some emits meet their deadline.
const clientFor = (mode) => [mode, new RedisMqClient({ connection, mode, timeoutMs: 5000 })];
const clients = new Map(MODES.map(clientFor));
const places = LANES.map(() => 0);

function emit(lane, id) {
  const data = new RedisMqRecordBuilder(payloadOf(lane, id));
  if (lane.copies === 'client') data.setId(String(id));
  if (lane.delayMs) data.setDelay(lane.delayMs);
  const emittedAt = clock();
  const note = (event) => void record(event, lane.index, id, emittedAt);
  clients
    .get(lane.mode)
    .emit(lane.pattern, data.build())
    .subscribe({
      next: () => note('confirmed'),
      error: ({ code }) => note(REFUSALS.includes(code) ? 'refused' : 'unconfirmed'),
    });
}

let sent = 0;
let copies = [];
let burst = { number: 0, messages: [] };
const startedAt = clock();
const ticker = setInterval(() => {
  for (const [lane, id] of copies) emit(lane, id);
  copies = [];
  if (burst.number !== Math.floor(clock() / BURST_MS)) {
    for (const [lane, id] of burst.messages) emit(lane, id);
    burst = { number: Math.floor(clock() / BURST_MS), messages: [] };
  }
  for (const due = ((clock() - startedAt) * perSecond) / producers / 1000; sent < due; sent++) {
    const lane = WHEEL[sent % WHEEL.length];
    const id = idOf(number, places[lane.index]++);
    if (lane.isLimited) burst.messages.push([lane, id]);
    else emit(lane, id);
    if (lane.copies) copies.push([lane, id]);
  }
}, TICK_MS);

process.once('SIGTERM', () => {
  clearInterval(ticker);
  for (const client of clients.values()) void client.close();
});
fs.writeSync(1, '{"event":"ready"}\n');
