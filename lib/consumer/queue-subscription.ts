import { hasCode } from '../core/errors.js';
import type { QueueMode } from '../core/mode.js';
import type { Fetched, FetchLimits, Notice, Queue, UpkeepReport } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { Alarm, Backoff, Condition } from '../core/timing.js';
import { Completer } from './completer.js';
import { Executor } from './executor.js';
import { Fetcher } from './fetcher.js';
import { HeldJobs } from './held-jobs.js';
import { Hooks } from './hooks.js';
import type { QueuePart, QueuePlan, Tools } from './hooks.js';
import type { Handler } from './job.js';
import { LeaseKeeper } from './lease-keeper.js';
import { nextCalls } from './next-calls.js';
import type { NextCalls, ScriptCall } from './next-calls.js';
import { fetchLimits } from './prefetch.js';
import { Reporter } from './reporter.js';
import type { Subscription, Surroundings } from './subscription.js';

/** Prefetched work that has waited this long was misjudged, and another replica may be free. */
const STALE_MS = 900;

/** Joins a queue's fetcher, executor, completer and lease keeper, and makes the calls that they need. */
export class QueueSubscription implements Subscription {
  readonly settings: QueueSettings;
  readonly executor: Executor;
  failure: Error | undefined;
  private queue!: Queue;
  private phase: 'new' | 'reading' | 'draining' | 'closed' = 'new';
  private script: ScriptCall | undefined;
  private isStepQueued = false;
  private maxPrefetchBytes = Infinity;
  private readonly parts: readonly QueuePart[];
  private readonly completer = new Completer(() => this.stepSoon());
  private readonly held = new HeldJobs(this.completer);
  private readonly fetcher: Fetcher;
  private readonly leases: LeaseKeeper;
  private readonly reporter: Reporter;
  private readonly backoff = new Backoff();
  /** Set while it backs off after a failure. */
  private readonly rest = new Alarm(() => this.step());
  private readonly stepNow = (): void => this.step();
  private readonly haveAcksGathered = (): boolean =>
    this.phase !== 'reading' || this.around.acks.admits(this.stepNow);
  private readonly drained = new Condition(() => this.executor.isIdle && !this.fetcher.isWaiting);
  private readonly written = new Condition(() => !this.script && !this.hasUnwrittenVerdicts);

  constructor(
    { settings, parts }: QueuePlan,
    private readonly mode: QueueMode,
    handler: Handler,
    private readonly around: Surroundings,
  ) {
    const { held, completer } = this;
    const { reporting, executors, broker } = around;
    this.settings = settings;
    this.parts = parts;
    this.reporter = new Reporter(reporting, settings);
    this.fetcher = new Fetcher(settings.concurrency, () => this.stepSoon());
    this.leases = new LeaseKeeper(settings, around.cohorts.assign(settings.leaseMs), this.stepNow);
    const executor = (this.executor = new Executor({
      ...{ settings, handler, held, reporter: this.reporter },
      now: (deadline) => broker.now(settings.pattern, deadline),
      isOpenAt: (now) => this.leases.isValidAt(now),
      onProgress: () => this.stepSoon(),
    }));
    const tools: Tools = {
      ...{ settings, executor, held, executors, reporting },
      record: (job, verdict) => completer.record(job, verdict, false),
      written: () => completer.written(),
    };
    const hooks = new Hooks(parts.flatMap((part) => part.hooks?.(tools) ?? []));
    executor.use(hooks);
    completer.use(hooks.completions);
  }

  get hasUnwrittenVerdicts(): boolean {
    return this.completer.hasUnwrittenVerdicts;
  }

  async open(): Promise<Queue> {
    const { settings } = this;
    const { reporting } = this.around;
    const extensions = this.parts.flatMap((part) => part.store?.({ settings, reporting }) ?? []);
    this.queue = await this.mode.openQueue(settings, extensions, (notice) => this.onNotice(notice));
    await this.upkeep('upkeep');
    return this.queue;
  }

  start(): void {
    if (this.phase === 'new') this.phase = 'reading';
    this.step();
  }

  upkeepSoon(absent?: readonly string[]): void {
    this.leases.soon(absent);
  }

  async drain(): Promise<void> {
    if (this.phase !== 'reading') return;
    this.phase = 'draining';
    this.executor.isClosing = true;
    this.held.handBack();
    await this.queue.stopWaiting();
    this.stepSoon();
    await this.drained.wait();
  }

  async leave(): Promise<void> {
    const hasJoined = (this.queue as Queue | undefined) !== undefined;
    this.reporter.abandoned(this.executor.abandon(), 'they will run again');
    await this.written.wait();
    if (!hasJoined || this.phase === 'closed') return;
    this.close();
    await this.leases.leave(this.queue);
  }

  close(): void {
    this.phase = 'closed';
    for (const stage of [this.fetcher, this.leases]) stage.close();
    this.rest.clear();
  }

  private onNotice(notice: Notice): void {
    if (this.phase === 'closed') return;
    if (notice.kind === 'due') this.fetcher.lookAgain(notice.inMs);
    if (notice.kind === 'joined') this.around.peers.watch([notice.consumer]);
    if (notice.kind === 'busy') this.around.peers.noteBusy();
    if (notice.kind === 'cancel') this.executor.cancel(notice.requestId);
    if (notice.kind === 'gap') this.around.peers.noteGap();
    if (notice.kind === 'check' || notice.kind === 'gap') {
      this.leases.soon();
      this.fetcher.lookAgain(0);
    }
    if (notice.kind === 'pause') {
      this.fetcher.pause();
      this.held.handBack();
    }
  }

  /** Later in this turn of the event loop, so that everything it finishes goes out together. */
  private stepSoon(): void {
    if (this.isStepQueued) return;
    this.isStepQueued = true;
    setImmediate(() => {
      this.isStepQueued = false;
      this.step();
    });
  }

  private get isResting(): boolean {
    return this.phase === 'new' || this.phase === 'closed' || this.rest.isSet;
  }

  /** Starts whichever calls are due. */
  private step(): void {
    this.drained.check();
    this.written.check();
    if (this.isResting) return;
    const limits = this.limits();
    const { sendsAcks, script, waits } = this.choose(limits);
    if (sendsAcks) this.sendAcks();
    if (script === 'fetch') void this.exchange(limits);
    else if (script === 'settle') void this.exchange(undefined);
    else if (script) this.upkeep(script).catch((error: unknown) => this.fail(error));
    if (waits && limits) this.wait(limits);
  }

  /** Has Redis work on the next read while `incoming` is parsed and run. */
  private readAhead(incoming: Fetched): void {
    const limits = this.isResting ? undefined : this.limits(incoming);
    if (limits === undefined) return;
    // No other script: an upkeep has to list all that is held, which `incoming` is not yet part of.
    const { script, waits } = this.choose(limits);
    if (script === 'fetch') void this.exchange(limits);
    if (waits) this.wait(limits);
  }

  private limits(incoming?: Fetched): FetchLimits | undefined {
    const { busy } = this.around;
    if (this.fetcher.hasMore || this.script === 'fetch' || !this.executor.isIdle) busy.add(this);
    else busy.delete(this);
    if (this.phase !== 'reading' || this.completer.isBacklogged) return undefined;
    const bounds = {
      callsPerSlot: this.executor.pace.perSlot,
      busyPatterns: busy.size,
      unsettled: this.completer.unsettled(!this.fetcher.hasMore),
      maxPending: this.queue.maxPending,
      maxBytes: this.maxPrefetchBytes,
    };
    return fetchLimits(this.settings, this.held, bounds, incoming);
  }

  private choose(limits: FetchLimits | undefined): NextCalls {
    const { fetcher, completer, leases } = this;
    return nextCalls({
      script: this.script,
      isWaiting: fetcher.isWaiting,
      isInDoubt: this.queue.isInDoubt,
      hasRoom: limits !== undefined,
      hasMore: fetcher.hasMore,
      isBlocked: fetcher.isBlocked,
      isUpkeepDue: leases.isDue,
      wantsOrphanCheck: leases.wantsOrphanCheck,
      hasUnconfirmedPage: completer.hasUnconfirmedPage,
      areVerdictsDue: completer.isDue(this.haveAcksGathered),
      hasPlainAcks: completer.hasAcks && this.queue.acknowledge !== undefined,
      needsScript: completer.needsScript,
    });
  }

  private sendAcks(): void {
    void this.completer
      .sendAcks(this.queue.acknowledge as NonNullable<Queue['acknowledge']>)
      .catch((error: unknown) => this.fail(error))
      .then(() => (this.fetcher.isWaiting ? this.written.check() : this.stepSoon()));
  }

  private async exchange(limits: FetchLimits | undefined): Promise<void> {
    const askedAt = performance.now();
    this.script = limits ? 'fetch' : 'settle';
    if (limits) this.fetcher.beginFetch();
    try {
      const { fetched, refused, wakeInMs } = await this.queue.exchange(
        this.completer.nextPage(),
        limits,
      );
      this.script = undefined;
      const tellOfPage = this.completer.confirmPage(refused);
      this.fetcher.lookAgain(wakeInMs);
      if (fetched) {
        this.fetcher.endFetch(fetched, askedAt);
        this.receive(fetched, askedAt);
      }
      tellOfPage();
      this.stepSoon();
    } catch (error) {
      this.script = undefined;
      this.fail(error);
    }
  }

  private wait(limits: FetchLimits): void {
    const onFetched = (fetched: Fetched): void => {
      this.receive(fetched, performance.now());
      this.stepSoon();
    };
    this.fetcher.wait(this.queue, limits, onFetched).catch((error: unknown) => {
      if (this.phase === 'reading') this.fail(error);
      this.stepSoon();
    });
  }

  private receive(fetched: Fetched, askedAt: number): void {
    this.readAhead(fetched);
    if (this.phase === 'closed') return;
    if (fetched.count > 0) {
      this.sayBusy();
      this.leases.noteDelivery(askedAt, this.held.size === 0);
      this.held.add(fetched.deliveries(), performance.now());
    }
    if (this.fetcher.isPaused || this.phase === 'draining') this.held.handBack();
    this.executor.startMore();
  }

  private sayBusy(): void {
    if (this.around.peers.shouldSayBusy(performance.now())) this.queue.sayBusy();
  }

  private handBackStale(): void {
    const staleBefore = performance.now() - STALE_MS - this.settings.gatherMs;
    const waitsSince = this.held.waiting.peekFront()?.receivedAt ?? Infinity;
    if (this.executor.isFull && waitsSince < staleBefore) {
      this.executor.pace.reset();
      this.held.handBack();
    }
    this.held.cutRuns(staleBefore);
  }

  private async upkeep(script: 'upkeep' | 'orphans'): Promise<void> {
    const { executor } = this;
    if (this.queue.isInDoubt && this.phase !== 'new') this.leases.noteFailure();
    this.handBackStale();
    executor.review();
    this.script = script;
    const occasion = {
      held: this.completer.holdings(this.held),
      isStalled: executor.stalledForMs !== undefined,
      releaseOrphans: script === 'orphans',
      isHolding: () => !executor.isIdle,
    };
    try {
      await this.leases.upkeep(this.queue, occasion, (report) => this.onUpkeep(report));
    } finally {
      this.script = undefined;
      this.stepSoon();
    }
  }

  private onUpkeep(report: UpkeepReport): void {
    this.failure = undefined;
    this.maxPrefetchBytes = report.maxPrefetchBytes;
    const names = { refs: report.lostRefs, lanes: report.lostLanes };
    const lost = this.held.lose(names);
    this.completer.forget(names);
    this.reporter.leaseLost(lost);
    this.reporter.reclaimed(report.reclaimed);
    // What features keep for the lost messages may still be under this consumer's name.
    if (lost > 0) this.leases.checkForOrphans();
    this.around.peers.watch(report.peers);
    if (report.isContested || report.isDeaf) this.around.peers.noteBusy();
    if (this.held.size > 0) this.sayBusy();
    if (report.isShortOfMemory) this.around.onShortOfMemory();
    // Only a fetch finds a pause or its end, if the notice of it was not heard.
    const mayHaveMissedNotices = this.fetcher.isBlocked || report.isDeaf;
    this.fetcher.lookAgain(mayHaveMissedNotices ? 0 : report.wakeInMs);
    this.executor.startMore();
  }

  private fail(error: unknown): void {
    if (this.phase === 'closed') return;
    const isNew = this.failure?.message !== (error as Error).message;
    this.failure = error as Error;
    if (isNew && !hasCode(error, 'UNAVAILABLE')) this.reporter.fault(this.failure);
    this.leases.noteFailure();
    this.rest.within(this.backoff.next());
    this.fetcher.lookAgain(0);
  }
}
