import { messageOf, RedisMqError } from '../core/errors.js';
import { SUCCESS } from '../engine/job.js';
import type { Jobs, Outcome, Task } from '../engine/job.js';
import type { RedisMqContext } from './context.js';
import type { Endpoint } from './endpoint.js';
import { HandlerCall } from './handler-call.js';
import type { CallListener } from './handler-call.js';
import { graver } from './outcome.js';
import { INTERNAL_ERROR, Response } from './response.js';

const NOT_FORWARDED = new RedisMqError(
  'CANCELLED',
  'Not forwarded, since the handler did not succeed.',
);

const replyFor = (error: unknown): unknown => ({ status: 'error', message: messageOf(error) });

/** Runs a task through each handler that has yet to succeed on it, and makes one outcome of theirs. */
export class Invocation implements CallListener {
  /** Called with the outcome once the handlers are done. */
  onEnd: ((outcome: Outcome) => void) | undefined = undefined;
  private readonly calls: HandlerCall[] = [];
  private calledOff: RedisMqError | undefined = undefined;
  private response: Response | undefined = undefined;

  constructor(
    readonly task: Task,
    private readonly endpoint: Endpoint,
  ) {
    task.stopper = this;
  }

  /** Returns the first handler's context. If no handler is left to run, the task ends instead. */
  prepare(): RedisMqContext | undefined {
    const { task, endpoint, calls } = this;
    if (task.hasEnded) return undefined;
    for (const handler of endpoint.handlersFor(this.openResponse() !== undefined)) {
      const jobs = task.jobsFor(handler.id);
      if (jobs) calls.push(new HandlerCall(handler, jobs, endpoint, this));
    }
    if (calls.length === 0) task.end(SUCCESS);
    return calls[0]?.context;
  }

  /** Calls each handler by itself: Nest's own chain reports success too early in some versions. */
  run(data: unknown): void {
    const { task } = this;
    if (task.hasEnded) return;
    for (const call of this.calls) {
      call.run(call.jobs === task.jobs ? data : this.itemsOf(call.jobs, data as unknown[]));
    }
  }

  /** Ends the task before any handler has run, for a reason that no retry would mend. */
  reject(error: unknown, shown: unknown = INTERNAL_ERROR): void {
    const response = this.openResponse();
    if (response) this.task.end(SUCCESS, response.end({ error: shown }));
    else this.task.end({ kind: 'reject', error });
  }

  /** Fails the handlers that are still running. */
  fail(error: unknown, shown: unknown = INTERNAL_ERROR): void {
    if (this.calls.length === 0) this.prepare();
    if (this.task.hasEnded) return;
    for (const call of this.calls) if (call.outcome === undefined) call.fail(error, shown);
    this.onCallEnd();
  }

  stop(reason: RedisMqError): void {
    if (reason.code !== 'TIMEOUT') this.openResponse()?.drop();
    this.fail(reason, replyFor(reason));
  }

  /** Only a value shows that the handler gave a stream: an interceptor wraps a promise in one too. */
  stopReplying(reason: RedisMqError): void {
    this.response?.drop();
    if (this.response?.hasValue) this.stop(reason);
    else this.calledOff = reason;
  }

  onValue(value: unknown, isLast: boolean, isFromFilter: boolean): void {
    const { calledOff } = this;
    this.response?.next(value, isLast, isFromFilter);
    if (calledOff && !isLast) process.nextTick(() => this.stop(calledOff));
  }

  onCallEnd(): void {
    const { task, response, calls } = this;
    const outcome = this.outcome;
    if (outcome === undefined || task.hasEnded) return;
    this.onEnd?.(outcome);
    let writes: Promise<void>[] | undefined;
    for (const call of calls) {
      const write = this.commit(call);
      if (write) (writes ??= []).push(write);
    }
    const written = writes && Promise.all(writes);
    if (response === undefined) {
      task.end(
        outcome,
        written?.then(() => this.outcome),
      );
      return;
    }
    // A request's error is its reply, and is not retried.
    const [call] = calls;
    task.end(SUCCESS, written?.then(() => response.end(call?.shown)) ?? response.end(call?.shown));
  }

  /** Nothing while a handler runs. */
  private get outcome(): Outcome | undefined {
    let gravest = SUCCESS;
    for (const { outcome } of this.calls) {
      if (outcome === undefined) return undefined;
      gravest = graver(gravest, outcome);
    }
    return gravest;
  }

  /** A handler has succeeded once Redis has its forwards. Resolves then, or when that has failed. */
  private commit(call: HandlerCall): Promise<void> | undefined {
    const { forwards, jobs } = call;
    if (call.outcome !== SUCCESS || jobs[0].isGone) {
      forwards?.forEach(({ onResult }) => onResult?.({ error: NOT_FORWARDED }));
      return undefined;
    }
    if (forwards === undefined) {
      this.noteSuccess(call);
      return undefined;
    }
    return this.endpoint.services.forward(forwards, jobs).then(
      () => this.noteSuccess(call),
      (error: unknown) => call.fail(error, replyFor(error)),
    );
  }

  private noteSuccess({ handler, jobs }: HandlerCall): void {
    if (!this.endpoint.hasSiblings) return;
    for (const job of jobs) job.finishedBy = [...(job.finishedBy ?? []), handler.id];
  }

  private itemsOf(jobs: Jobs, items: unknown[]): unknown[] {
    const wanted = new Set(jobs);
    return this.task.jobs.flatMap((job, index) => (wanted.has(job) ? [items[index]] : []));
  }

  private openResponse(): Response | undefined {
    const [job] = this.task.jobs;
    const { reply } = job.message;
    if (reply === undefined) return undefined;
    return (this.response ??= new Response(job, reply, this.endpoint, () => {
      this.task.stop(new RedisMqError('INVALID_MESSAGE', 'A reply could not be sent.'));
    }));
  }
}
