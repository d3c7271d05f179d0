// What a feature adds to a queue's consumer, and what it is given to do that with.
import type { Reporting } from '../core/events.js';
import type { QueueExtension } from '../core/extensions.js';
import type { Capability, Need } from '../core/needs.js';
import type { Extras, Verdict } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import type { Job, Jobs, Outcome } from './job.js';

/** A handler's failure, about to get its verdict. */
export interface Failure {
  error: unknown;
  /** If not, it may be another item's fault. */
  isOwn: boolean;
  /** From 0 to 1, and the same for items that ran together. */
  jitter: number;
  /** What the handler needs may already have been shut down. */
  isClosing: boolean;
}

/** An error as it was thrown, and whether Nest's conventions say that the message itself is at fault. */
export interface Thrown {
  error: unknown;
  isRefusal: boolean;
  /** Of the handler's decorator. */
  extras: Readonly<Record<string, unknown>> | undefined;
}

/** Runs a job in the executor's place. The slot is its own until its promise resolves. */
export interface Runner {
  takes(job: Job): boolean;
  run(job: Job): Promise<void>;
}

/** Writes something of its own in the same script as the verdicts. */
export interface CompletionHooks {
  /** This consumer lets go of the job. */
  onRelease(job: Job, isDone: boolean): void;
  readonly isEmpty: boolean;
  /** Gives what has gathered, for the `complete` hook in Lua. */
  take(): Extras;
  /** Gives what Redis must keep for these jobs, for the `release` hook in Lua. */
  held(jobs: readonly Job[]): Extras;
}

export type Screen = (job: Job) => Verdict | undefined;

/** Where several features have the same hook, the first answer counts. */
export interface ConsumerHooks {
  /** Gives a verdict if the job must not even be decoded, whatever its size or TTL. */
  skip?: Screen;
  /** Gives a verdict if the decoded job must not run. */
  screen?: Screen;
  /** If not, the feature calls `startMore` when it may. */
  mayStart?: (now: number) => boolean;
  runner?: Runner;
  /** Whether no further attempt would help. */
  isFinal?(thrown: Thrown): boolean;
  /** Without a verdict, the message has failed for good. */
  onFailure?(job: Job, failure: Failure): Verdict | undefined;
  /** Sees each verdict but `done`, before Redis has it. */
  onVerdict?(job: Job, verdict: Verdict): void;
  completion?: CompletionHooks;
  close?(): void;
}

/** The jobs that could start now. */
export interface WaitingJobs {
  readonly waiting: { peekFront(): Job | undefined; shift(): Job | undefined };
  /** All that have not started, those behind others in their lane included. */
  readonly untaken: number;
  readonly untakenBytes: number;
}

/** A queue's executor, as features see it. */
export interface ExecutorControls {
  readonly isClosing: boolean;
  /** How many handler calls are under way. */
  readonly activeCalls: number;
  startMore(): void;
  runnerOf(job: Job): Runner | undefined;
  /** Takes a job out of the waiting ones and screens it. Returns whether it is to run. */
  admit(job: Job): boolean;
  /** Keeps an admitted job held, while others are fetched and run in its place. */
  setAside(job: Job): void;
  /** Gives such a job the next free slot, and resolves with the way to free that. */
  nextSlot(job: Job): Promise<() => void>;
  /** Calls the handlers, and resolves once their replies and other writes are done too. */
  call(jobs: Jobs): Promise<Outcome>;
  /** Gives the jobs the verdict that their outcome earns. */
  judge(jobs: Jobs, outcome: Outcome, jitter?: number): void;
  conclude(job: Job, verdict: Verdict): void;
}

export interface Tools {
  settings: QueueSettings;
  executor: ExecutorControls;
  held: WaitingJobs;
  /** The executors of all of this server's queues. It is the same array for each. */
  executors: readonly ExecutorControls[];
  /** Writes a verdict while the job stays held. */
  record(job: Job, verdict: Verdict): void;
  /** Resolves once Redis has every verdict so far. */
  written(): Promise<void>;
  reporting: Reporting;
}

/** One feature in one queue. On a feed, only its `needs`, `tune` and `mayStart` apply. */
export interface QueuePart {
  needs?: readonly Need[];
  tune?(offers: readonly Capability[]): Partial<QueueSettings>;
  store?(tools: Pick<Tools, 'settings' | 'reporting'>): QueueExtension;
  hooks?(tools: Tools): ConsumerHooks;
}

/** A queue before its mode is known. */
export interface QueuePlan {
  settings: QueueSettings;
  parts: readonly QueuePart[];
}

/** The features' hooks, sorted by kind, so that a message pays only for those that exist. */
export class Hooks {
  readonly skips: Screen[];
  readonly screens: Screen[];
  readonly gates: ((now: number) => boolean)[];
  readonly runners: Runner[];
  readonly completions: CompletionHooks[];

  constructor(private readonly all: readonly ConsumerHooks[] = []) {
    this.skips = all.flatMap(({ skip }) => skip ?? []);
    this.screens = all.flatMap(({ screen }) => screen ?? []);
    this.gates = all.flatMap(({ mayStart }) => mayStart ?? []);
    this.runners = all.flatMap(({ runner }) => runner ?? []);
    this.completions = all.flatMap(({ completion }) => completion ?? []);
  }

  isFinal(thrown: Thrown): boolean {
    return this.all.some((hooks) => hooks.isFinal?.(thrown));
  }

  onFailure(job: Job, failure: Failure): Verdict | undefined {
    for (const hooks of this.all) {
      const verdict = hooks.onFailure?.(job, failure);
      if (verdict) return verdict;
    }
    return undefined;
  }

  onVerdict(job: Job, verdict: Verdict): void {
    for (const hooks of this.all) hooks.onVerdict?.(job, verdict);
  }

  close(): void {
    for (const hooks of this.all) hooks.close?.();
  }
}
