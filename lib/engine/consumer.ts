import { hasCode } from '../core/errors.js';
import type { Reporting } from '../core/events.js';
import type { Broker, Mode } from '../core/mode.js';
import type { QueueSettings } from '../core/options.js';
import type { Demand, Notice, Queue, Supply } from '../core/queue.js';
import { Alarm, Backoff, Condition } from '../core/timing.js';
import { Acks } from './acks.js';
import type { Isolation } from './isolation.js';
import type { Handler } from './job.js';
import { Ledger } from './ledger.js';
import type { Page } from './ledger.js';
import { Reporter } from './reporter.js';
import { Runner } from './runner.js';
import { UpkeepPlan } from './upkeep-plan.js';
import { WaitLimit } from './wait-limit.js';

/** What the consumers of one server share. */
export interface Surroundings {
  broker: Broker;
  reporting: Reporting;
  isolation: Isolation;
  /** The consumers that hold messages or have a backlog. */
  busy: Set<Consumer>;
  watchPeers(consumers: readonly string[]): void;
  onShortOfMemory(): void;
}

/**
 * Moves one pattern's messages from Redis to the runner, and its verdicts back. It has one call
 * under way at a time, so each answer describes a state that it knows; only a wait runs beside it.
 */
export class Consumer {
  readonly runner: Runner;
  readonly ledger = new Ledger(() => this.pumpSoon());
  /** Why the last call failed, until one succeeds. */
  failure: Error | undefined;
  private queue!: Queue;
  private phase: 'new' | 'reading' | 'draining' | 'closed' = 'new';
  private call: 'settle' | 'fetch' | 'upkeep' | 'strays' | undefined;
  private isWaiting = false;
  private hasMore = true;
  /** Why there is no point in waiting for new messages. */
  private gate: 'paused' | 'limited' | undefined;
  private isPumpQueued = false;
  /** Sent but not confirmed. It is sent again as it is, since only a repeat is harmless. */
  private page: Page | undefined;
  private readonly reporter: Reporter;
  private readonly plan: UpkeepPlan;
  private readonly waitLimit: WaitLimit;
  private readonly backoff = new Backoff();
  private readonly rest = new Alarm(() => this.pump());
  private readonly acks = new Acks(this.ledger, {
    onDue: () => this.pump(),
    onSent: () => this.written.check(),
    onFailure: (error) => this.fail(error),
  });
  private readonly wake = new Alarm(() => this.lookAgain(0));
  private readonly drained = new Condition(
    () => this.runner.isIdle && !this.mayRead && !this.isWaiting,
  );
  private readonly written = new Condition(() => !this.call && !this.hasUnwrittenVerdicts);

  constructor(
    readonly settings: QueueSettings,
    readonly mode: Mode,
    handler: Handler,
    private readonly around: Surroundings,
  ) {
    this.reporter = new Reporter(around.reporting, settings, mode.isDurable);
    this.plan = new UpkeepPlan(settings, () => this.pump());
    this.waitLimit = new WaitLimit(settings.concurrency);
    this.runner = new Runner({
      settings,
      handler,
      ledger: this.ledger,
      reporter: this.reporter,
      isolation: around.isolation,
      now: () => around.broker.now(),
      onProgress: () => this.pumpSoon(),
    });
  }

  get hasUnwrittenVerdicts(): boolean {
    const { acks = [], changes = [] } = this.page?.settlement ?? {};
    return !this.ledger.isEmpty || acks.length + changes.length + this.acks.onWire > 0;
  }

  /** What cannot be handed back is worked off while draining. */
  private get mayRead(): boolean {
    if (this.phase !== 'draining') return this.phase === 'reading';
    return !this.mode.isDurable && (this.hasMore || this.call === 'fetch');
  }

  /** Joins the group, without reading yet. Rejects if the pattern cannot be consumed. */
  async open(): Promise<Queue> {
    this.queue = await this.mode.openQueue(this.settings, (notice) => this.onNotice(notice));
    await this.upkeep();
    return this.queue;
  }

  start(): void {
    if (this.phase === 'new') this.phase = 'reading';
    this.pump();
  }

  upkeepSoon(absent?: readonly string[]): void {
    if (this.phase !== 'closed') this.plan.soon(absent);
  }

  /** Stops reading, hands back what has not started, and resolves when the rest has finished. */
  async drain(): Promise<void> {
    if (this.phase !== 'reading') return;
    this.phase = 'draining';
    this.runner.isClosing = this.mode.isDurable;
    if (this.mode.isDurable) this.runner.holds.handBack();
    await this.queue.stopWaiting();
    this.lookAgain(0);
    await this.drained.wait();
  }

  /** Writes the last verdicts and leaves the group. It lasts as long as Redis stays away. */
  async leave(): Promise<void> {
    const hasJoined = (this.queue as Queue | undefined) !== undefined;
    this.runner.abandon();
    await this.written.wait();
    if (!hasJoined || this.phase === 'closed') return;
    this.close();
    const held = { refs: [], lines: [], identities: [] };
    const request = {
      held,
      releaseStrays: true,
      absent: [],
      trim: true,
      isStalled: false,
      leave: true,
    };
    while ((await this.queue.upkeep(request)).isUnfinished);
  }

  close(): void {
    this.phase = 'closed';
    this.plan.close();
    this.acks.close();
    this.rest.clear();
    this.wake.clear();
  }

  private onNotice(notice: Notice): void {
    if (this.phase === 'closed') return;
    if (notice.kind === 'due') this.lookAgain(notice.inMs);
    if (notice.kind === 'joined') this.around.watchPeers([notice.consumer]);
    if (notice.kind === 'cancel') this.runner.cancel(notice.requestId);
    if (notice.kind === 'check') {
      this.plan.soon();
      this.lookAgain(0);
    }
    if (notice.kind === 'pause') {
      this.gate = 'paused';
      this.runner.holds.handBack();
      this.lookAgain(0);
    }
  }

  private lookAgain(inMs: number | undefined): void {
    if (inMs === undefined || this.phase === 'closed') return;
    if (inMs > 0) {
      this.wake.within(inMs);
      return;
    }
    this.hasMore = true;
    this.pumpSoon();
  }

  /** Later in this turn of the event loop, so that everything it finishes goes out together. */
  private pumpSoon(): void {
    if (this.isPumpQueued) return;
    this.isPumpQueued = true;
    setImmediate(() => {
      this.isPumpQueued = false;
      this.pump();
    });
  }

  private get isResting(): boolean {
    return this.phase === 'new' || this.phase === 'closed' || this.rest.isSet;
  }

  private get isUpkeepDue(): boolean {
    return !this.page && this.plan.isDue(this.isWaiting);
  }

  /** Starts whichever calls are due. */
  private pump(): void {
    this.drained.check();
    this.written.check();
    if (this.isResting) return;
    const demand = this.demand();
    const fetch = this.hasMore && !this.page ? demand : undefined;
    const mayGather = this.phase === 'reading';
    const { acknowledge } = this.queue;
    // ACKs ride with a fetch that leaves now. Beside one that is under way, they keep Redis busy.
    const mayAckAlone = acknowledge && this.ledger.ackCount > 0 && (this.call ?? !fetch);
    if (mayAckAlone && this.acks.isDue(mayGather)) this.acks.send(acknowledge);
    if (this.call === undefined) {
      if (this.isUpkeepDue) this.upkeep().catch((error: unknown) => this.fail(error));
      else if (fetch ?? this.page ?? this.acks.isDue(mayGather)) void this.exchange(fetch);
    }
    this.waitIfEmpty(demand);
  }

  /** Has Redis work on the next read while `incoming` is parsed and run. */
  private readAhead(incoming: Supply): void {
    if (this.isResting) return;
    const demand = this.demand(incoming);
    // Upkeep goes first, and has to list all that is held, which `incoming` is not yet part of.
    const isFree = this.call === undefined && !this.page && !this.isUpkeepDue;
    if (demand && this.hasMore && isFree) void this.exchange(demand);
    this.waitIfEmpty(demand);
  }

  private demand(incoming?: Supply): Demand | undefined {
    const { busy } = this.around;
    if (this.hasMore || this.call === 'fetch' || !this.runner.isIdle) busy.add(this);
    else busy.delete(this);
    if (!this.mayRead || this.ledger.isBacklogged) return undefined;
    return this.runner.demand(busy.size, incoming?.count, incoming?.bytes);
  }

  private waitIfEmpty(demand: Demand | undefined): void {
    const isReading = this.isWaiting || this.call === 'fetch' || this.call === 'strays';
    if (!demand || isReading || this.hasMore || this.gate || this.plan.wantsStrayCheck) return;
    void this.wait(this.waitLimit.messagesFor(demand));
  }

  private async exchange(demand: Demand | undefined): Promise<void> {
    const page = (this.page ??= this.ledger.takePage());
    const askedAt = performance.now();
    this.acks.noteWrite();
    this.call = demand ? 'fetch' : 'settle';
    if (demand) this.hasMore = false;
    try {
      const { supply, refused, wakeInMs } = await this.queue.exchange(page.settlement, demand);
      this.call = this.page = undefined;
      this.lookAgain(wakeInMs);
      if (supply) {
        const { state } = supply;
        this.gate = state === 'paused' || state === 'limited' ? state : undefined;
        this.waitLimit.note(supply, askedAt);
        this.receive(supply, askedAt);
      }
      page.confirm(refused);
      this.pumpSoon();
    } catch (error) {
      this.call = undefined;
      this.fail(error);
    }
  }

  private async wait(messages: number): Promise<void> {
    const askedAt = performance.now();
    this.isWaiting = true;
    try {
      const supply = await this.queue.wait(messages);
      this.isWaiting = false;
      this.waitLimit.note(supply, askedAt);
      this.receive(supply, performance.now());
    } catch (error) {
      this.isWaiting = false;
      if (this.phase === 'reading') this.fail(error);
    }
    this.pumpSoon();
  }

  private receive(supply: Supply, askedAt: number): void {
    if (supply.state === 'more') this.hasMore = true;
    this.readAhead(supply);
    if (this.phase === 'closed') return;
    if (supply.count > 0) {
      this.plan.noteTraffic();
      this.runner.accept(supply.deliveries(), askedAt);
    }
    if (this.gate === 'paused' || this.runner.isClosing) this.runner.holds.handBack();
    this.runner.startMore();
  }

  private async upkeep(): Promise<void> {
    const { runner, plan, around } = this;
    runner.review(this.mode.isDurable);
    const request = plan.begin(this.isWaiting);
    const askedAt = performance.now();
    this.call = request.releaseStrays ? 'strays' : 'upkeep';
    const report = await this.queue
      .upkeep({
        ...request,
        held: runner.holds.list(),
        isStalled: runner.stalledForMs !== undefined,
      })
      .finally(() => (this.call = undefined));
    if (this.phase === 'closed') return;
    this.failure = undefined;
    const lost = runner.holds.loseAll(report.lostRefs, report.lostLines);
    this.reporter.leaseLost(lost);
    this.reporter.reclaimed(report.reclaimed);
    runner.leaseEndsAt = askedAt + this.settings.leaseMs;
    plan.end(request, report, !runner.isIdle);
    // The locks of what was lost may still be there.
    if (lost > 0) plan.noteFailure();
    around.watchPeers(report.peers);
    if (report.isShortOfMemory) around.onShortOfMemory();
    // Only a fetch finds a pause or its end, if the notice of it was not heard.
    this.lookAgain((this.gate ?? report.againInMs) === undefined ? report.wakeInMs : 0);
    runner.startMore();
    this.pumpSoon();
  }

  private fail(error: unknown): void {
    if (this.phase === 'closed') return;
    const isNew = this.failure?.message !== (error as Error).message;
    this.failure = error as Error;
    if (isNew && !hasCode(error, 'UNAVAILABLE')) this.reporter.fault(this.failure);
    // Cut off from Redis, this process may be taken for dead: start nothing until a renewal says not.
    this.runner.leaseEndsAt = 0;
    this.hasMore = true;
    this.plan.noteFailure();
    this.rest.within(this.backoff.next());
    this.pumpSoon();
  }
}
