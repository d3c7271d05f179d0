import { RedisMqError } from '../core/errors.js';
import type { Reporting } from '../core/events.js';
import type { OutgoingReply } from '../core/message.js';
import { refuseUnmet } from '../core/needs.js';
import type { Broker } from '../core/mode.js';
import type { Origin } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { waitAtMost } from '../core/timing.js';
import type { Producer } from '../producer/producer.js';
import { AckPulse } from './ack-pulse.js';
import { Cohorts } from './cohorts.js';
import { FeedSubscription } from './feed-subscription.js';
import type { QueuePlan, Thrown } from './hooks.js';
import type { Handler, Now } from './job.js';
import { PeerWatch } from './peer-watch.js';
import { QueueSubscription } from './queue-subscription.js';
import { ReplyWriter } from './reply-writer.js';
import { describeStart } from './reporter.js';
import type { Subscription, Surroundings } from './subscription.js';

/** How long the last writes may take beyond the grace period. */
const LAST_WRITES_MS = 2000;
/** For how much of the grace period new requests may start. The rest is for those to finish. */
const ANSWERING_SHARE = 0.8;
const MEMORY_CHECK_GAP_MS = 5000;

/** What a handler's side may ask of its subscription. */
export interface Services {
  settings: QueueSettings;
  producer: Producer;
  reply(reply: OutgoingReply): Promise<undefined>;
  readEpoch: NonNullable<Origin['readEpoch']>;
  /** Whether no further attempt would help. */
  isFinal(thrown: Thrown): boolean;
  /** Redis's clock. */
  now(): number;
}

/** A pattern to consume, and the way to its handlers. */
export interface Binding extends QueuePlan {
  createHandler(services: Services): Handler;
}

/** One server's presence in its group: its subscriptions, and what they share. */
export class Consumer {
  readonly subscriptions: Subscription[] = [];
  private readonly peers: PeerWatch;
  private readonly surroundings: Surroundings;
  private hasStorage = false;
  private checkedMemoryAt = -Infinity;
  private closing: Promise<void> | undefined;

  constructor(
    readonly broker: Broker,
    private readonly reporting: Reporting,
    private readonly producer: Producer,
  ) {
    this.peers = new PeerWatch(broker, (absent) => this.upkeepSoon(absent));
    this.surroundings = {
      broker,
      reporting,
      executors: [],
      busy: new Set(),
      peers: this.peers,
      acks: new AckPulse(),
      cohorts: new Cohorts(),
      onShortOfMemory: () => this.trimEverywhere(),
    };
  }

  /** Joins each pattern's group, and rejects if any cannot be consumed. */
  async open(bindings: readonly Binding[]): Promise<void> {
    await this.broker.connect();
    const opened = await Promise.allSettled(bindings.map((binding) => this.subscribe(binding)));
    for (const result of opened) if (result.status === 'rejected') throw result.reason;
    this.refuseIfClosing();
    const consumed = bindings.map(({ settings }) => settings);
    this.reporting.log.write('log', describeStart(consumed, this.broker.address));
    if (this.hasStorage) await this.broker.reportPersistence();
    this.refuseIfClosing();
  }

  start(): void {
    if (!this.closing) for (const subscription of this.subscriptions) subscription.start();
  }

  close(gracePeriodMs: number): Promise<void> {
    return (this.closing ??= this.shutDown(gracePeriodMs));
  }

  /** Composes the features into the queue, now that its mode is known. */
  private async subscribe(binding: Binding): Promise<void> {
    const { broker, producer, surroundings } = this;
    const { parts } = binding;
    const mode = await broker.modeOf(binding.settings.pattern, 'consumer');
    refuseUnmet(
      mode,
      binding.settings.pattern,
      parts.flatMap(({ needs }) => needs ?? []),
    );
    this.refuseIfClosing();
    this.hasStorage ||= mode.offers.includes('storage');
    const settings = { ...binding.settings };
    for (const part of parts) Object.assign(settings, part.tune?.(mode.offers));
    const storedAs = mode.offers.includes('storage') ? settings.pattern : undefined;
    const now: Now = (deadline) => broker.now(storedAs, deadline);
    const handler = binding.createHandler({
      ...{ settings, producer, now },
      reply: (reply) => replies.write(reply),
      readEpoch: () => origin.readEpoch?.() ?? Promise.resolve(''),
      isFinal: (thrown) => subscription.executor.isFinal(thrown),
    });
    const subscription: Subscription =
      'openQueue' in mode
        ? new QueueSubscription({ settings, parts }, mode, handler, surroundings)
        : new FeedSubscription({ settings, parts }, mode, handler, surroundings);
    this.subscriptions.push(subscription);
    surroundings.executors.push(subscription.executor);
    const origin = await subscription.open();
    const replies = new ReplyWriter(origin, now, this.reporting.log);
  }

  private refuseIfClosing(): void {
    if (this.closing) throw new RedisMqError('CLOSED', 'The server was closed while it started.');
  }

  private async shutDown(gracePeriodMs: number): Promise<void> {
    const { subscriptions: all } = this;
    const graceEndsAt = performance.now() + gracePeriodMs;
    this.peers.close();
    await waitAtMost(gracePeriodMs, Promise.all(all.map((one) => this.drain(one, gracePeriodMs))));
    // Unwritten ACKs would become duplicates, so they get the rest of the grace to see Redis return.
    const hasVerdicts = all.some((one) => one.hasUnwrittenVerdicts);
    const patienceMs = hasVerdicts ? Math.max(graceEndsAt - performance.now(), 0) : 0;
    await waitAtMost(
      patienceMs + LAST_WRITES_MS,
      Promise.allSettled(all.map((one) => one.leave())),
    );
    for (const subscription of all) subscription.close();
    this.surroundings.acks.close();
    await this.producer.close(0);
    await this.broker.close();
  }

  /** A handler that is still running may need an answer from this very server, so requests stop last. */
  private async drain(subscription: Subscription, gracePeriodMs: number): Promise<void> {
    const { executor, settings } = subscription;
    const others = settings.answersRequests
      ? this.surroundings.executors.filter((other) => other !== executor && !other.isIdle)
      : [];
    if (others.length > 0) {
      const finished = Promise.all(others.map((other) => other.whenRunningHaveEnded()));
      await waitAtMost(gracePeriodMs * ANSWERING_SHARE, finished);
    }
    await subscription.drain();
  }

  /** A busy pattern notices first, but the history that fills Redis may be a quiet one's. */
  private trimEverywhere(): void {
    if (performance.now() - this.checkedMemoryAt < MEMORY_CHECK_GAP_MS) return;
    this.checkedMemoryAt = performance.now();
    this.upkeepSoon();
  }

  private upkeepSoon(absent?: readonly string[]): void {
    for (const subscription of this.subscriptions) subscription.upkeepSoon?.(absent);
  }
}
