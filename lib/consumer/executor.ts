import { RedisMqError } from '../core/errors.js';
import type { Verdict } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { waitAtMost } from '../core/timing.js';
import { Callers } from './callers.js';
import type { HeldJobs } from './held-jobs.js';
import { Hooks } from './hooks.js';
import type { ExecutorControls, Runner, Screen, Thrown } from './hooks.js';
import { Task } from './job.js';
import type { Handler, Job, Jobs, Now, Outcome, TaskEnd } from './job.js';
import { Bursts, Pace } from './pace.js';
import type { Reporter } from './reporter.js';
import { decode, DONE, failed, interrupted } from './verdicts.js';

export interface ExecutorParts {
  settings: QueueSettings;
  handler: Handler;
  held: HeldJobs;
  reporter: Reporter;
  now: Now;
  /** Whether anything may start at this time of `performance.now()`. */
  isOpenAt: (now: number) => boolean;
  /** Called when there may be room for more, or nothing left to do. */
  onProgress: () => void;
}

function firstVerdict(screens: readonly Screen[], job: Job): Verdict | undefined {
  for (const screen of screens) {
    const verdict = screen(job);
    if (verdict) return verdict;
  }
  return undefined;
}

/** Runs one pattern's jobs within its concurrency, and turns their outcomes into verdicts. */
export class Executor implements ExecutorControls {
  readonly pace = new Pace();
  isClosing = false;
  activeCalls = 0;
  private hooks = new Hooks();
  private takenSlots = 0;
  private lastStartAt = 0;
  private isStarting = false;
  private readonly settings: QueueSettings;
  private readonly held: HeldJobs;
  private readonly callers: Callers;
  /** Those that `nextSlot` has kept waiting. */
  private readonly claims: (() => void)[] = [];
  private readonly bursts = new Bursts(() => this.startMore());

  constructor(private readonly parts: ExecutorParts) {
    this.settings = parts.settings;
    this.held = parts.held;
    this.callers = new Callers(parts.held);
  }

  get isIdle(): boolean {
    return this.takenSlots === 0 && this.held.size === 0;
  }

  get isFull(): boolean {
    return this.takenSlots >= this.settings.concurrency;
  }

  /** For how long every slot has been taken with none freed, once that is too long. */
  get stalledForMs(): number | undefined {
    const fullForMs = Math.round(performance.now() - this.lastStartAt);
    return this.isFull && fullForMs >= this.settings.stalledAfterMs ? fullForMs : undefined;
  }

  use(hooks: Hooks): void {
    this.hooks = hooks;
  }

  startMore(): void {
    if (this.isStarting) return;
    this.isStarting = true;
    const { waiting } = this.held;
    while (this.claims.length > 0 && !this.isFull && this.parts.isOpenAt(performance.now())) {
      this.takenSlots++;
      this.claims.shift()?.();
    }
    while (!this.isFull && !waiting.isEmpty()) {
      const now = performance.now();
      if (!this.mayStart(now)) break;
      const job = waiting.shift() as Job;
      if (!this.admit(job)) continue;
      this.takenSlots++;
      this.lastStartAt = now;
      const runner = this.runnerOf(job);
      if (runner) void runner.run(job).then(this.freeSlot);
      else this.begin([job], now, this.onTaskEnd);
    }
    this.isStarting = false;
  }

  runnerOf(job: Job): Runner | undefined {
    for (const runner of this.hooks.runners) if (runner.takes(job)) return runner;
    return undefined;
  }

  admit(job: Job): boolean {
    if (job.isGone) return false;
    this.held.take(job);
    const verdict = this.screen(job);
    if (verdict) this.conclude(job, verdict);
    return verdict === undefined;
  }

  setAside(job: Job): void {
    this.held.setAside(job);
  }

  async nextSlot(job: Job): Promise<() => void> {
    await new Promise<void>((resolve) => {
      this.claims.push(resolve);
      this.startMore();
    });
    this.held.bringBack(job);
    return this.freeSlot;
  }

  call(jobs: Jobs): Promise<Outcome> {
    return new Promise((resolve) => {
      this.begin(jobs, (this.lastStartAt = performance.now()), (task, outcome, writes) => {
        this.noteEnd(task);
        resolve(writes?.then((final) => final ?? outcome) ?? outcome);
      });
    });
  }

  isFinal(thrown: Thrown): boolean {
    return this.hooks.isFinal(thrown);
  }

  judge(jobs: Jobs, outcome: Outcome, jitter?: number): void {
    for (const job of jobs) {
      if (outcome.kind === 'success') this.held.conclude(job, DONE);
      else
        this.conclude(
          job,
          this.verdictOn(job, outcome, jobs.length === 1, (jitter ??= Math.random())),
        );
    }
  }

  conclude(job: Job, verdict: Verdict): void {
    if (verdict !== DONE) {
      this.parts.reporter.onVerdict(job, verdict);
      this.hooks.onVerdict(job, verdict);
    }
    this.held.conclude(job, verdict);
  }

  /** For about once a second while jobs are held. */
  review(): void {
    this.parts.reporter.stalled(this.stalledForMs);
    this.callers.review(this.parts.now);
  }

  cancel(requestId: string): void {
    this.callers.cancel(requestId);
  }

  whenRunningHaveEnded(): Promise<unknown> {
    return Promise.all(this.held.all().flatMap(({ task }) => task?.whenEnded() ?? []));
  }

  /** Gives up on whatever is still held, and returns how much that was. */
  abandon(): number {
    this.hooks.close();
    const reason = new RedisMqError('CLOSED', 'The server closed before the handler finished.');
    const jobs = this.held.all();
    for (const { task } of jobs) task?.abort(reason);
    // With a verdict, so that what some of their handlers have finished is not forgotten.
    for (const job of jobs) {
      if (job.task && !job.verdict) this.held.conclude(job, interrupted(job, reason));
    }
    this.held.lose(this.held.list());
    for (const { task } of jobs) task?.stop(reason);
    return jobs.length;
  }

  private mayStart(now: number): boolean {
    if (!this.parts.isOpenAt(now)) return false;
    for (const gate of this.hooks.gates) if (!gate(now)) return false;
    return this.bursts.mayStart(now);
  }

  private screen(job: Job): Verdict | undefined {
    const { skips, screens } = this.hooks;
    const verdict =
      firstVerdict(skips, job) ??
      decode(job, this.settings, this.parts.now) ??
      firstVerdict(screens, job);
    if (verdict) return verdict;
    // A caller is waiting, and is told why rather than left to its deadline.
    if (job.refusal && !job.message.reply) return failed(job, job.refusal);
    return this.callers.hasLeft(job) ? DONE : undefined;
  }

  private verdictOn(
    job: Job,
    outcome: Exclude<Outcome, { kind: 'success' }>,
    ranAlone: boolean,
    jitter: number,
  ): Verdict {
    if (outcome.kind === 'later') return interrupted(job, outcome.cause, outcome.delayMs);
    const { kind, error, isOfAll = false } = outcome;
    const isClosing = this.isClosing && job.task?.timedOutWhileOpen !== true;
    const failure = { error, isOwn: ranAlone || isOfAll, jitter, isClosing };
    return (
      (kind === 'failure' ? this.hooks.onFailure(job, failure) : undefined) ?? failed(job, error)
    );
  }

  private begin(jobs: Jobs, now: number, onEnd: TaskEnd): void {
    const task = new Task(jobs, now, onEnd);
    const { timeoutMs } = this.settings;
    for (const job of jobs) {
      job.task = task;
      job.hasStarted = true;
    }
    if (timeoutMs !== undefined) task.timer = setTimeout(() => this.timeOut(task), timeoutMs);
    this.activeCalls++;
    this.parts.handler(task);
  }

  /** A promise cannot be stopped, so an exclusive job stays held until its handler returns, or a lease passes. */
  private timeOut(task: Task): void {
    const { timeoutMs = 0, isExclusive, leaseMs } = this.settings;
    task.timedOutWhileOpen = !this.isClosing;
    if (isExclusive && task.stopper) {
      for (const job of task.jobs) this.held.setAside(job);
      task.overrun = waitAtMost(leaseMs, task.stopper.whenReturned(), 'unref');
    }
    const reason = `The handler did not finish within its "timeoutMs" of ${timeoutMs}.`;
    task.stop(new RedisMqError('TIMEOUT', reason));
  }

  private noteEnd(task: Task): void {
    this.activeCalls--;
    this.pace.record(performance.now() - task.startedAt);
  }

  /** The slot is free at once, though the verdict may have to wait for the task's writes. */
  private readonly onTaskEnd: TaskEnd = (task, outcome, writes) => {
    this.noteEnd(task);
    if (writes === undefined) {
      this.judge(task.jobs, outcome);
    } else {
      void writes.then((final) => {
        this.judge(task.jobs, final ?? outcome);
        this.startMore();
        this.parts.onProgress();
      });
    }
    this.freeSlot();
  };

  private readonly freeSlot = (): void => {
    this.takenSlots--;
    this.startMore();
    this.parts.onProgress();
  };
}
