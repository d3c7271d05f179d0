import type { ErrorDetails, RedisMqError } from '../core/errors.js';
import type { Message } from '../core/message.js';
import type { Delivery, Verdict } from '../core/queue.js';

/** One delivery on its way through this process. Those of one lane are linked in order. */
export class Job {
  /** Set once the job is about to run. */
  message!: Message;
  /** Why this request is to be answered with an error instead of run. */
  refusal: Error | undefined = undefined;
  task: Task | undefined = undefined;
  verdict: Verdict | undefined = undefined;
  /** The ids of the handlers that have succeeded on it. */
  finishedBy: readonly string[] | undefined;
  /** The errors of the handlers that have rejected it while others could still succeed, by their ids. */
  rejectedBy: Readonly<Record<string, ErrorDetails>> | undefined;
  /** Runs once Redis has accepted the verdict. */
  onSettled: (() => void) | undefined = undefined;
  /** The job before it in its lane, until that one is settled. */
  previous: Job | undefined = undefined;
  next: Job | undefined = undefined;
  /** It came in one run with an earlier job of its lane. */
  isFollower = false;
  isTaken = false;
  hasStarted = false;
  /** This consumer no longer holds it, so nothing it does counts. */
  isGone = false;

  constructor(
    readonly delivery: Delivery,
    readonly receivedAt: number,
  ) {
    this.finishedBy = delivery.note?.finishedBy;
    this.rejectedBy = delivery.note?.rejectedBy;
  }

  /** One that cannot be decoded goes by its ref. */
  get id(): string {
    return (this.message as Message | undefined)?.id ?? this.delivery.ref;
  }

  /** V8 frees a job that has waited only at a full collection, and until then keeps all that it refers to. */
  shed(): void {
    if (this.task?.hasEnded !== true) return;
    this.task = this.onSettled = this.message.data = undefined;
    this.delivery.shed?.();
  }

  afterSettling(callback: () => void): void {
    const earlier = this.onSettled;
    this.onSettled = () => {
      earlier?.();
      callback();
    };
  }
}

export type Jobs = readonly [Job, ...Job[]];

/** Resolves once a task's replies and effects are in Redis; with its outcome, if they changed that. */
export type Writes = Promise<Outcome | undefined>;

/** How a handler call ended. */
export type Outcome =
  | { kind: 'success' }
  /** `isOfAll`: no job of the task is more to blame than another. */
  | { kind: 'failure' | 'reject'; error: unknown; isOfAll?: boolean }
  | { kind: 'later'; delayMs: number; cause: unknown };

export const SUCCESS: Outcome = { kind: 'success' };

/** What a handler wants written if it succeeds, before its jobs are acknowledged. */
export interface Effects {
  commit(jobs: Jobs): Promise<void>;
  discard(): void;
}

export type TaskEnd = (task: Task, outcome: Outcome, writes?: Writes) => void;

/** The handler's side, which knows how to stop waiting for the handler and end the task. */
export interface Stopper {
  stop(reason: RedisMqError): void;
  stopReplying(reason: RedisMqError): void;
  /** Settles once the user's functions have returned, or their promises have settled. */
  whenReturned(): Promise<unknown>;
}

/** One handler call: a single job, or several for a handler that takes arrays. */
export class Task {
  stopper: Stopper | undefined = undefined;
  /** The outcome of a task that was stopped does not count before this. */
  overrun: Promise<void> | undefined = undefined;
  /** It failed before the server began to close, though its outcome may count only after that. */
  timedOutWhileOpen = false;
  timer: NodeJS.Timeout | undefined = undefined;
  hasEnded = false;
  private ending: PromiseWithResolvers<void> | undefined = undefined;
  private controller: AbortController | undefined = undefined;

  constructor(
    readonly jobs: Jobs,
    readonly startedAt: number,
    private readonly onEnd: TaskEnd,
  ) {}

  /** Made on demand: a controller costs more than the rest of an empty handler's run. */
  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  whenEnded(): Promise<void> {
    if (this.hasEnded) return Promise.resolve();
    return (this.ending ??= Promise.withResolvers()).promise;
  }

  /** The jobs on which this handler has yet to succeed. */
  jobsFor(handlerId: string): Jobs | undefined {
    if (this.jobs.length === 1 && this.jobs[0].finishedBy === undefined) return this.jobs;
    const isOpen = (job: Job): boolean => job.finishedBy?.includes(handlerId) !== true;
    if (this.jobs.every(isOpen)) return this.jobs;
    const [first, ...rest] = this.jobs.filter(isOpen);
    return first && [first, ...rest];
  }

  abort(reason: RedisMqError): void {
    (this.controller ??= new AbortController()).abort(reason);
  }

  stop(reason: RedisMqError): void {
    this.abort(reason);
    this.stopper?.stop(reason);
  }

  /** For a request whose caller has gone. A promise cannot be stopped, so it keeps its slot. */
  callOff(reason: RedisMqError): void {
    this.abort(reason);
    this.stopper?.stopReplying(reason);
  }

  /** Frees the slot. The outcome counts once `writes` are done. */
  end(outcome: Outcome, writes?: Writes): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    if (this.timer) clearTimeout(this.timer);
    this.ending?.resolve();
    this.onEnd(this, outcome, this.overrun?.then(() => writes) ?? writes);
  }
}

/** Runs the user's code. It must not throw, and must end the task. */
export type Handler = (task: Task) => void;

/** Redis's clock. Give a deadline to get the time to compare it with. */
export type Now = (deadline?: number) => number;
