import type { FeedMode } from '../core/mode.js';
import type { Delivery, Feed, FeedListener, Verdict } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { Alarm, Condition, ignore } from '../core/timing.js';
import { Executor } from './executor.js';
import { HeldJobs } from './held-jobs.js';
import { Hooks } from './hooks.js';
import type { QueuePlan, Tools } from './hooks.js';
import type { Handler, Job } from './job.js';
import { logMessage, Reporter } from './reporter.js';
import type { Subscription, Surroundings } from './subscription.js';

const REVIEW_MS = 1000;
/** Roughly what the objects around a small message take. */
const BYTES_PER_JOB = 200;

/** Runs what a feed pushes. Nothing can be handed back, so a drain works off all that has arrived. */
export class FeedSubscription implements Subscription, FeedListener {
  readonly settings: QueueSettings;
  readonly executor: Executor;
  readonly failure = undefined;
  readonly hasUnwrittenVerdicts = false;
  private feed: Feed | undefined;
  private phase: 'new' | 'running' | 'closed' = 'new';
  /** What one read from the socket has brought so far. */
  private arrived: Delivery[] = [];
  private readonly held = new HeldJobs({
    record: (job, verdict) => this.drop(job, verdict),
    release: ignore,
  });
  private readonly reporter: Reporter;
  private readonly reviews = new Alarm(() => this.review());
  private readonly drained = new Condition(() => this.executor.isIdle && this.arrived.length === 0);

  constructor(
    { settings, parts }: QueuePlan,
    private readonly mode: FeedMode,
    handler: Handler,
    private readonly around: Surroundings,
  ) {
    this.settings = settings;
    this.reporter = new Reporter(around.reporting, settings);
    this.executor = new Executor({
      ...{ settings, handler, held: this.held, reporter: this.reporter },
      now: (deadline) => around.broker.now(undefined, deadline),
      isOpenAt: () => this.phase === 'running',
      onProgress: () => this.drained.check(),
    });
    const { executor, held } = this;
    const tools: Tools = {
      ...around,
      settings,
      executor,
      held,
      record: ignore,
      written: () => Promise.resolve(),
    };
    const gates = parts.flatMap((part) => part.hooks?.(tools).mayStart ?? []);
    executor.use(new Hooks(gates.map((mayStart) => ({ mayStart }))));
  }

  get backlogBytes(): number {
    return this.held.untakenBytes + this.held.untaken * BYTES_PER_JOB;
  }

  async open(): Promise<Feed> {
    return (this.feed = await this.mode.openFeed(this.settings, this));
  }

  start(): void {
    if (this.phase === 'new') this.phase = 'running';
    this.executor.startMore();
  }

  onDelivery(delivery: Delivery): void {
    if (this.arrived.push(delivery) === 1) queueMicrotask(() => this.accept());
  }

  async drain(): Promise<void> {
    if (this.phase !== 'running') return;
    await this.feed?.stop();
    await this.drained.wait();
  }

  leave(): Promise<void> {
    const hasStarted = this.phase === 'running';
    this.close();
    const count = this.executor.abandon();
    if (hasStarted) this.reporter.abandoned(count, 'they are lost');
    return Promise.resolve();
  }

  close(): void {
    this.phase = 'closed';
    this.reviews.clear();
  }

  private accept(): void {
    if (this.phase === 'closed') return;
    this.held.add(this.arrived, performance.now());
    this.arrived = [];
    if (!this.reviews.isSet) this.reviews.within(REVIEW_MS);
    this.executor.startMore();
  }

  private review(): void {
    this.executor.review();
    if (!this.executor.isIdle) this.reviews.within(REVIEW_MS);
  }

  private drop(job: Job, verdict: Verdict): void {
    job.onSettled?.();
    // The job may be the last, and one that never started frees no slot.
    if (!job.task) queueMicrotask(() => this.drained.check());
    if (verdict.kind === 'done' || verdict.kind === 'expired' || this.phase === 'closed') return;
    const error = verdict.kind === 'failed' ? verdict.error : { name: 'Error', message: 'Put off' };
    const about = { pattern: this.settings.pattern, id: job.id, error: () => error };
    logMessage(
      this.around.reporting.log,
      'error',
      about,
      'is dropped, since Pub/Sub keeps nothing',
    );
  }
}
