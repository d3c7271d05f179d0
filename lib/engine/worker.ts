import { RedisMqError } from '../core/errors.js';
import type { Reporting } from '../core/events.js';
import type { OutgoingReply } from '../core/message.js';
import { refuseMissing } from '../core/mode.js';
import type { Broker } from '../core/mode.js';
import type { ProducerSettings, QueueSettings } from '../core/options.js';
import { ignore, waitAtMost } from '../core/timing.js';
import { Consumer } from './consumer.js';
import type { Surroundings } from './consumer.js';
import { Forwarder } from './forwarder.js';
import type { Forward } from './forwarder.js';
import { Isolation } from './isolation.js';
import type { Handler, Jobs } from './job.js';
import { PeerWatch } from './peer-watch.js';
import { Producer } from './producer.js';
import { ReplyWriter } from './reply-writer.js';
import { describeStart } from './reporter.js';

/** How long the last writes may take beyond the grace period. */
const LAST_WRITES_MS = 2000;
/** For how much of the grace period new requests may start. The rest is for those to finish. */
const ANSWERING_SHARE = 0.8;
const MEMORY_SWEEP_GAP_MS = 5000;

/** What a handler's side may ask of the engine. */
export interface Services {
  reply(reply: OutgoingReply): Promise<undefined>;
  forward(forwards: readonly Forward[], sources: Jobs): Promise<void>;
  /** Redis's clock. */
  now(): number;
}

export interface Route {
  settings: QueueSettings;
  createHandler: (services: Services) => Handler;
}

/** All of one server's consumers, and what they share. */
export class Worker {
  readonly consumers: Consumer[] = [];
  private readonly peers: PeerWatch;
  private readonly producer: Producer;
  private readonly surroundings: Surroundings;
  private sweptForMemoryAt = -Infinity;
  private closing: Promise<void> | undefined;

  constructor(
    readonly broker: Broker,
    private readonly reporting: Reporting,
    forwarding: ProducerSettings,
  ) {
    this.producer = new Producer(broker, forwarding, ignore);
    this.peers = new PeerWatch(broker, (dead) => {
      for (const consumer of this.consumers) consumer.upkeepSoon(dead);
    });
    this.surroundings = {
      broker,
      reporting,
      isolation: new Isolation(() => {
        for (const { runner } of this.consumers) runner.startMore();
      }),
      busy: new Set(),
      watchPeers: (consumers) => this.peers.watch(consumers),
      onShortOfMemory: () => this.sweepForMemory(),
    };
  }

  /** Joins each route's group, and rejects if any cannot be consumed. */
  async open(routes: readonly Route[]): Promise<void> {
    await this.broker.connect();
    const opened = await Promise.allSettled(routes.map((route) => this.openRoute(route)));
    for (const result of opened) if (result.status === 'rejected') throw result.reason;
    this.refuseIfClosing();
    const consumed = routes.map(({ settings }) => settings);
    this.reporting.log.write('log', describeStart(consumed, this.broker.address));
    if (this.consumers.some(({ mode }) => mode.isDurable)) await this.broker.reportPersistence();
    this.refuseIfClosing();
  }

  start(): void {
    if (!this.closing) for (const consumer of this.consumers) consumer.start();
  }

  close(gracePeriodMs: number): Promise<void> {
    return (this.closing ??= this.shutDown(gracePeriodMs));
  }

  private async openRoute({ settings: asked, createHandler }: Route): Promise<void> {
    const { broker } = this;
    const mode = await broker.modeOf(asked.pattern, 'consumer');
    refuseMissing(mode, asked.pattern, asked.features);
    this.refuseIfClosing();
    // In a mode that has no keys, order is one handler at a time.
    const isSerial = asked.ordered !== undefined && mode.lacks.includes('ordered.by');
    const settings = isSerial ? { ...asked, concurrency: 1 } : asked;
    const forwarder = new Forwarder(this.producer, () => queue.readEpoch());
    const handler = createHandler({
      reply: (reply) => replies.write(reply),
      forward: (forwards, sources) => forwarder.send(forwards, sources),
      now: () => broker.now(),
    });
    const consumer = new Consumer(settings, mode, handler, this.surroundings);
    this.consumers.push(consumer);
    const queue = await consumer.open();
    const replies = new ReplyWriter(queue, () => broker.now(), this.reporting.log);
  }

  private refuseIfClosing(): void {
    if (this.closing) throw new RedisMqError('CLOSED', 'The server was closed while it started.');
  }

  private async shutDown(gracePeriodMs: number): Promise<void> {
    const { consumers } = this;
    const graceEndsAt = performance.now() + gracePeriodMs;
    this.peers.close();
    await waitAtMost(
      gracePeriodMs,
      Promise.all(consumers.map((consumer) => this.drain(consumer, gracePeriodMs))),
    );
    // Unwritten ACKs would become duplicates, so they get the rest of the grace to see Redis return.
    const hasVerdicts = consumers.some((consumer) => consumer.hasUnwrittenVerdicts);
    const patienceMs = hasVerdicts ? Math.max(graceEndsAt - performance.now(), 0) : 0;
    const left = Promise.allSettled(consumers.map((consumer) => consumer.leave()));
    await waitAtMost(patienceMs + LAST_WRITES_MS, left);
    for (const consumer of consumers) consumer.close();
    await this.producer.close(0);
    await this.broker.close();
  }

  /** A handler that is still running may need an answer from this very server, so requests stop last. */
  private async drain(consumer: Consumer, gracePeriodMs: number): Promise<void> {
    const others = this.consumers.filter((other) => other !== consumer && !other.runner.isIdle);
    if (consumer.settings.answersRequests && others.length > 0) {
      const finished = Promise.all(others.map(({ runner }) => runner.whenRunningHaveEnded()));
      await waitAtMost(gracePeriodMs * ANSWERING_SHARE, finished);
    }
    await consumer.drain();
  }

  /** A busy pattern notices first, but the history that fills Redis may be a quiet one's. */
  private sweepForMemory(): void {
    if (performance.now() - this.sweptForMemoryAt < MEMORY_SWEEP_GAP_MS) return;
    this.sweptForMemoryAt = performance.now();
    for (const consumer of this.consumers) consumer.upkeepSoon();
  }
}
