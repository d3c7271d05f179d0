import { Cluster, Redis } from 'ioredis';
import { nowMs } from '../message.js';
import type { Setup } from '../scenario.js';
import type { Consumer } from '../subjects/subject.js';
import { type ProcessApi, serve, subject } from './serve.js';
import { type Checkpoint, Tally } from './tally.js';

export interface Consumed {
  handled: number;
  firstAtMs: number;
  /** When the last message had been handled and acknowledged. */
  endedAtMs: number;
  tenths: Checkpoint[];
  latenciesMs: number[];
  peakRssBytes: number;
}

// Longer than the default lease, after which a lost message would have come back.
const STALL_MS = 35_000;
const WATCH_INTERVAL_MS = 25;

let setup: Setup;
let consumer: Consumer;
let probe: Redis | Cluster | undefined;
let tally: Tally;
let peakRssBytes: number;

async function watchUntilDone(): Promise<void> {
  let progress = { handled: tally.handled, atMs: nowMs() };
  const watch = setInterval(() => {
    peakRssBytes = Math.max(peakRssBytes, process.memoryUsage.rss());
    if (tally.handled > progress.handled) progress = { handled: tally.handled, atMs: nowMs() };
    if (nowMs() - progress.atMs > STALL_MS) {
      tally.fail(`Only ${tally.handled} of ${tally.expected} messages arrived`);
    }
  }, WATCH_INTERVAL_MS);
  await tally.done;
  clearInterval(watch);
}

function throwOnFault(): void {
  if (tally.fault) throw new Error(tally.fault);
}

const api = {
  /** Builds the app, which reads nothing until `start`. */
  async open(next: Setup): Promise<void> {
    setup = next;
    const { host, port } = setup;
    probe ??= setup.redis === 'cluster' ? new Cluster([{ host, port }]) : new Redis({ host, port });
    await probe.ping();
    api.expect(0);
    consumer = await subject.consumer(setup, (message, groupIndex = 0) => {
      tally.record(message, groupIndex);
      return message.seq;
    });
  },

  expect(count: number): void {
    tally = new Tally(count, setup);
    peakRssBytes = 0;
  },

  /** Returns when reading began. */
  async start(): Promise<number> {
    await consumer.start();
    return Math.min(nowMs(), tally.firstAtMs);
  },

  /** Waits until every expected message has reached its handler. */
  async arrived(): Promise<void> {
    await watchUntilDone();
    throwOnFault();
  },

  handled: (): number => tally.handled,

  /** For each message, how often this process has handled it. */
  seen(): Uint8Array {
    throwOnFault();
    return tally.seen;
  },

  /** Returns when all that was handed out had been acknowledged. */
  async settled(): Promise<number> {
    const deadlineMs = nowMs() + STALL_MS;
    while (!(await consumer.isSettled(probe!))) {
      if (nowMs() > deadlineMs) throw new Error('Handled messages were never acknowledged');
    }
    return nowMs();
  },

  /** Waits until every expected message is handled and acknowledged. */
  async finished(): Promise<Consumed> {
    await api.arrived();
    const endedAtMs = await api.settled();
    throwOnFault();
    const { handled, firstAtMs, tenths, latenciesMs } = tally;
    peakRssBytes = Math.max(peakRssBytes, ...tenths.map(({ rssBytes }) => rssBytes));
    return { handled, firstAtMs, endedAtMs, tenths, latenciesMs, peakRssBytes };
  },

  async close(): Promise<void> {
    await consumer.close();
    throwOnFault();
  },
};

export type ConsumerApi = typeof api & ProcessApi;

serve(api);
