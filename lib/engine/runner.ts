import { RedisMqError } from '../core/errors.js';
import type { QueueSettings } from '../core/options.js';
import type { Delivery, Demand, Verdict } from '../core/queue.js';
import { Batching } from './batching.js';
import { Bisection } from './bisection.js';
import { Holds } from './holds.js';
import type { Isolation } from './isolation.js';
import { Task } from './job.js';
import type { Handler, Job, Jobs, Outcome, Writes } from './job.js';
import type { Ledger } from './ledger.js';
import { Bursts, Pace } from './pace.js';
import {
  ALONE_CRASHES,
  DONE,
  interrupted,
  judge,
  screen,
  SUSPECT_CRASHES,
  unchanged,
} from './policy.js';
import type { Reporter } from './reporter.js';

/** Two reads' worth, so that one can run while the next is on the wire. */
const MAX_PREFETCH = 2000;
const MAX_PREFETCH_BYTES = 8 * 1024 * 1024;
/** More busy patterns than this divide those limits among them, down to a floor. */
const SHARED_BY = 2;
const MIN_SHARE = 1 / 32;
/** What one script can read without holding Redis for more than a few milliseconds. */
const MAX_READ = 1000;
const MAX_READ_BYTES = 1024 * 1024;
/** Prefetched work that has waited this long was misjudged, and another replica may be free. */
const STALE_MS = 900;

/** A request that runs on for this long after its caller's deadline gives up its slot. */
const HUNG_REQUEST_MS = 300_000;

export interface RunnerParts {
  settings: QueueSettings;
  handler: Handler;
  ledger: Ledger;
  reporter: Reporter;
  isolation: Isolation;
  /** Redis's clock. */
  now: () => number;
  /** Called when there may be room for more, or nothing left to do. */
  onProgress: () => void;
}

/** Runs one pattern's jobs within its concurrency, and turns their outcomes into verdicts. */
export class Runner {
  readonly holds: Holds;
  /** Past this time another consumer may have the held jobs, so none starts. */
  leaseEndsAt = 0;
  isClosing = false;
  private running = 0;
  private lastStartAt = 0;
  private isStarting = false;
  private readonly settings: QueueSettings;
  private readonly batching: Batching | undefined;
  private readonly pace = new Pace();
  private readonly bursts = new Bursts(() => this.startMore());
  /** For tasks whose slot goes on to something else when they end. */
  private readonly sequels = new Map<Task, () => void>();
  /** Requests that were called off while they may have been waiting here. */
  private cancelled = new Set<unknown>();

  constructor(private readonly parts: RunnerParts) {
    this.settings = parts.settings;
    this.holds = new Holds(parts.ledger);
    this.batching =
      this.settings.batch &&
      new Batching(this.settings.batch, this.holds, MAX_PREFETCH_BYTES, () => this.startMore());
  }

  get isIdle(): boolean {
    return this.running === 0 && this.holds.jobs.size === 0;
  }

  /** For how long every slot has been taken with none freed, once that is too long. */
  get stalledForMs(): number | undefined {
    const fullForMs = Math.round(performance.now() - this.lastStartAt);
    const isFull = this.running >= this.settings.concurrency;
    return isFull && fullForMs >= this.settings.stalledAfterMs ? fullForMs : undefined;
  }

  /** What to ask Redis for, given how many patterns are busy and what is already on its way in. */
  demand(busyPatterns: number, incoming = 0, incomingBytes = 0): Demand | undefined {
    const { concurrency, batch, rateLimit } = this.settings;
    const size = batch?.size ?? 1;
    const share = Math.max(Math.min(SHARED_BY / busyPatterns, 1), MIN_SHARE);
    // Under a rate limit a message is counted when it is fetched, so it has to start at once.
    const perSlot = rateLimit ? 0 : this.pace.perSlot * size;
    const slots = concurrency * size;
    const prefetch = Math.min(concurrency * perSlot, Math.ceil(MAX_PREFETCH * share));
    // One key's long run must not leave the other slots idle.
    const wanted = Math.max(slots + prefetch - this.holds.jobs.size, slots - this.holds.strands);
    const messages = Math.min(wanted - incoming, MAX_READ);
    const maxBytes = batch ? MAX_PREFETCH_BYTES : Math.ceil(MAX_PREFETCH_BYTES * share);
    const bytes = maxBytes - this.holds.untakenBytes - incomingBytes;
    if (messages <= 0 || bytes <= 0) return undefined;
    const runLength = Math.min(Math.max(perSlot, size), MAX_READ);
    return { messages, bytes: Math.min(bytes, MAX_READ_BYTES), runLength };
  }

  accept(deliveries: readonly Delivery[], askedAt: number): void {
    if (this.holds.jobs.size === 0) this.leaseEndsAt = askedAt + this.settings.leaseMs;
    this.holds.add(deliveries, performance.now());
  }

  startMore(): void {
    if (this.isStarting) return;
    this.isStarting = true;
    const { waiting } = this.holds;
    while (this.running < this.settings.concurrency && !waiting.isEmpty()) {
      const now = performance.now();
      if (now > this.leaseEndsAt || this.parts.isolation.isExclusive) break;
      if (this.batching?.isGathering(now) || !this.bursts.mayStart(now)) break;
      const job = waiting.shift() as Job;
      if (!this.admit(job)) continue;
      this.running++;
      this.lastStartAt = now;
      if (job.delivery.crashes >= SUSPECT_CRASHES) this.tryOut(job);
      else this.run(this.batching?.fill(job, (next) => this.admit(next)) ?? [job], now);
    }
    this.isStarting = false;
  }

  /** A chore for about once a second while jobs are held. */
  review(mayHandBack: boolean): void {
    const staleBefore = performance.now() - STALE_MS - (this.settings.batch?.waitMs ?? 0);
    const isStuck = this.running >= this.settings.concurrency;
    if (
      mayHandBack &&
      isStuck &&
      (this.holds.waiting.peekFront()?.receivedAt ?? Infinity) < staleBefore
    ) {
      this.pace.reset();
      this.holds.handBack();
    }
    this.parts.reporter.stalled(this.stalledForMs);
    this.holds.cutRuns(staleBefore);
    this.cancelled = new Set(
      this.holds.untaken > 0 ? [...this.cancelled].slice(-MAX_PREFETCH) : [],
    );
    const now = this.parts.now();
    for (const { task, message } of this.holds.jobs.all()) {
      const overdueMs = task && message.reply ? now - (message.expiresAt ?? Infinity) : -1;
      if (overdueMs < 0) continue;
      const reason = new RedisMqError('TIMEOUT', "The caller's deadline has passed.");
      if (overdueMs < HUNG_REQUEST_MS) task?.callOff(reason);
      else task?.stop(reason);
    }
  }

  whenRunningHaveEnded(): Promise<unknown> {
    return Promise.all(this.holds.jobs.all().flatMap(({ task }) => task?.whenEnded() ?? []));
  }

  /** Stops or skips a request whose caller has gone. */
  cancel(requestId: string): void {
    if (this.holds.untaken > 0) this.cancelled.add(requestId);
    for (const job of this.holds.jobs.all()) {
      if (job.task && job.message.reply?.requestId === requestId) {
        job.task.callOff(new RedisMqError('CANCELLED', 'The caller has unsubscribed.'));
      }
    }
  }

  /** Gives up on whatever is still held. */
  abandon(): void {
    this.batching?.close();
    const reason = new RedisMqError('CLOSED', 'The server closed before the handler finished.');
    const jobs = this.holds.jobs.all();
    const tasks = jobs.map(({ task }) => task);
    const count = jobs.length;
    for (const task of tasks) task?.abort(reason);
    // With a verdict, so that what some of their handlers have finished is not forgotten.
    for (const job of jobs) {
      if (job.task && !job.verdict) this.holds.conclude(job, interrupted(job, reason));
    }
    const { refs, lines } = this.holds.list();
    this.holds.loseAll(refs, lines);
    for (const task of tasks) task?.stop(reason);
    if (count > 0) this.parts.reporter.abandoned(count);
  }

  /** Takes a job out of the waiting ones. Returns whether it is to run. */
  private admit(job: Job): boolean {
    if (job.isGone) return false;
    this.holds.take(job);
    const verdict =
      screen(job, this.settings, this.parts.now) ??
      (this.cancelled.size > 0 && this.cancelled.has(job.message.reply?.requestId)
        ? DONE
        : undefined);
    if (verdict) this.conclude(job, verdict);
    return verdict === undefined;
  }

  private run(jobs: Jobs, now: number, bisection?: Bisection, sequel?: () => void): void {
    const task = new Task(jobs, now, this.onTaskEnd);
    task.bisection = bisection;
    const { timeoutMs } = this.settings;
    for (const job of jobs) job.task = task;
    if (sequel) this.sequels.set(task, sequel);
    if (timeoutMs !== undefined) {
      const reason = `The handler did not finish within its "timeoutMs" of ${timeoutMs}.`;
      task.timer = setTimeout(() => task.stop(new RedisMqError('TIMEOUT', reason)), timeoutMs);
    }
    this.parts.isolation.enter();
    this.parts.handler(task);
  }

  private readonly onTaskEnd = (task: Task, outcome: Outcome, writes?: Writes): void => {
    const { jobs } = task;
    const sequel = this.sequels.size > 0 ? this.sequels.get(task) : undefined;
    if (sequel) this.sequels.delete(task);
    this.parts.isolation.leave();
    this.pace.record(performance.now() - task.startedAt);
    if (jobs.length > 1 || task.bisection) {
      // Never at once: a batch that fails synchronously would nest a call for each of its items.
      void Promise.resolve(writes).then((final) => this.bisect(task, final ?? outcome));
      return;
    }
    if (writes === undefined) {
      this.judgeAll(jobs, outcome);
    } else {
      void writes.then((final) => {
        this.judgeAll(jobs, final ?? outcome);
        this.startMore();
      });
    }
    (sequel ?? this.freeSlot)();
  };

  private readonly freeSlot = (): void => {
    this.running--;
    this.startMore();
    this.parts.onProgress();
  };

  /** Settles a batch or a part of one, unless its halves are to run. They use the same slot. */
  private bisect({ jobs, bisection = new Bisection() }: Task, outcome: Outcome): void {
    if (!bisection.splits(jobs, outcome)) this.judgeAll(jobs, outcome, bisection.jitter);
    const part = bisection.next();
    if (part) this.run(part, (this.lastStartAt = performance.now()), bisection);
    else this.freeSlot();
  }

  /** Runs a job that may kill the process, with the crash written down beforehand. */
  private tryOut(job: Job): void {
    const { ledger, isolation } = this.parts;
    const { crashes } = job.delivery;
    const written = (): Promise<void> => new Promise((resolve) => ledger.afterWrite(resolve));
    isolation.takeTurn(crashes >= ALONE_CRASHES, async () => {
      if (!job.isGone && !this.isClosing) {
        ledger.record(job, unchanged(job, 0, crashes + 1), false);
        await written();
      }
      if (job.isGone || this.isClosing) this.conclude(job, unchanged(job));
      else
        await new Promise<void>((resolve) =>
          this.run([job], performance.now(), undefined, resolve),
        );
      this.freeSlot();
      // Until its outcome is in Redis, the next suspect's crash would count against it too.
      if (!this.isClosing) await written();
    });
  }

  private judgeAll(jobs: Jobs, outcome: Outcome, jitter?: number): void {
    if (outcome.kind === 'success') {
      for (const job of jobs) this.holds.conclude(job, DONE);
      return;
    }
    const circumstances = {
      retry: this.settings.retry,
      isClosing: this.isClosing,
      ranAlone: jobs.length === 1,
      jitter: jitter ?? Math.random(),
    };
    for (const job of jobs) this.conclude(job, judge(job, outcome, circumstances), outcome);
  }

  private conclude(job: Job, verdict: Verdict, outcome?: Outcome): void {
    const report =
      verdict === DONE ? undefined : this.parts.reporter.forVerdict(job, verdict, outcome);
    if (report) job.afterSettling(report);
    this.holds.conclude(job, verdict);
  }
}
