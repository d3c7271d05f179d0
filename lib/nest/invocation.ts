import { describeError, messageOf, RedisMqError } from '../core/errors.js';
import { SUCCESS } from '../consumer/job.js';
import type { Jobs, Outcome, Task } from '../consumer/job.js';
import type { RedisMqContext } from './context.js';
import { HandlerCall } from './handler-call.js';
import type { CallListener, CallScope } from './handler-call.js';
import type { Handler } from './handlers.js';
import { combine } from './outcome.js';
import { INTERNAL_ERROR, Response } from './response.js';
import type { ResponseParts } from './response.js';

export interface InvocationScope extends CallScope, ResponseParts {
  handlersFor(isRequest: boolean): readonly Handler[];
}

const replyFor = (error: unknown): unknown => ({ status: 'error', message: messageOf(error) });

const hasEnded = ({ outcome }: HandlerCall): boolean => outcome !== undefined;

/** Runs a task through each handler that has yet to succeed on it, and makes one outcome of theirs. */
export class Invocation implements CallListener {
  /** Called with the outcome once the handlers are done. */
  onEnd: ((outcome: Outcome) => void) | undefined = undefined;
  private readonly calls: HandlerCall[] = [];
  /** What handlers that rejected the message on an earlier delivery said. */
  private earlier: Outcome[] | undefined = undefined;
  /** The handlers' effects that are on their way. */
  private writes: Promise<void>[] | undefined = undefined;
  private calledOff: RedisMqError | undefined = undefined;
  private response: Response | undefined = undefined;

  constructor(
    readonly task: Task,
    private readonly scope: InvocationScope,
  ) {
    task.stopper = this;
  }

  /** Returns the first handler's context. If no handler is left to run, the task ends instead. */
  prepare(): RedisMqContext | undefined {
    const { task, scope, calls } = this;
    if (task.hasEnded) return undefined;
    for (const handler of scope.handlersFor(this.openResponse() !== undefined)) {
      const jobs = task.jobsFor(handler.id);
      const error = task.jobs.length === 1 ? jobs?.[0].rejectedBy?.[handler.id] : undefined;
      if (error) (this.earlier ??= []).push({ kind: 'reject', error });
      else if (jobs) calls.push(new HandlerCall(handler, jobs, scope, this));
    }
    if (calls.length === 0) this.finish();
    return calls[0]?.context;
  }

  /** Calls each handler by itself: Nest's own chain reports success too early in some versions. */
  run(data: unknown): void {
    const { task } = this;
    if (task.hasEnded) return;
    const { itemsPerCall, hasSiblings } = this.scope.services.settings;
    for (const call of this.calls) {
      // Each gets an array of its own, which it may use up.
      const isShared = itemsPerCall !== undefined && (hasSiblings || call.jobs !== task.jobs);
      call.run(isShared ? this.itemsOf(call.jobs, data as unknown[]) : data);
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
    for (const call of this.calls) {
      if (call.outcome !== undefined) continue;
      call.fail(error, shown);
      this.onCallEnd(call);
    }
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

  whenReturned(): Promise<unknown> {
    return Promise.allSettled(this.calls.map((call) => call.whenReturned()));
  }

  onValue(value: unknown, isLast: boolean, isFromFilter: boolean): void {
    const { calledOff } = this;
    this.response?.next(value, isLast, isFromFilter);
    if (calledOff && !isLast) process.nextTick(() => this.stop(calledOff));
  }

  onCallEnd(call: HandlerCall): void {
    if (this.task.hasEnded) return;
    this.commit(call);
    if (this.calls.length === 1 || this.calls.every(hasEnded)) this.finish();
  }

  private finish(): void {
    const { task, response, outcome } = this;
    this.onEnd?.(outcome);
    const written = this.writes && Promise.all(this.writes);
    if (response === undefined) {
      task.end(
        outcome,
        written?.then(() => this.outcome),
      );
      return;
    }
    // A request's error is its reply, and is not retried.
    const [call] = this.calls;
    task.end(SUCCESS, written?.then(() => response.end(call?.shown)) ?? response.end(call?.shown));
  }

  private get outcome(): Outcome {
    const { calls, earlier } = this;
    if (calls.length === 1 && earlier === undefined) return calls[0]?.outcome ?? SUCCESS;
    return combine([...calls.map(({ outcome }) => outcome ?? SUCCESS), ...(earlier ?? [])]);
  }

  /** A handler has succeeded once Redis has its effects. */
  private commit(call: HandlerCall): void {
    const { effects, jobs } = call;
    if (effects === undefined || call.outcome !== SUCCESS || jobs[0].isGone) {
      effects?.discard();
      this.remember(call);
      return;
    }
    const sent = effects.commit(jobs).catch((error: unknown) => {
      // The halves of a batch would send the others again.
      call.fail(error, replyFor(error), { isOfAll: true });
    });
    (this.writes ??= []).push(sent.then(() => this.remember(call)));
  }

  /** Keeps a handler that has had its last word from running again for a sibling's sake. */
  private remember({ handler, jobs, outcome }: HandlerCall): void {
    if (!this.scope.services.settings.hasSiblings) return;
    if (outcome === SUCCESS) {
      for (const job of jobs) job.finishedBy = [...(job.finishedBy ?? []), handler.id];
    } else if (outcome?.kind === 'reject' && this.task.jobs.length === 1) {
      jobs[0].rejectedBy = { ...jobs[0].rejectedBy, [handler.id]: describeError(outcome.error) };
    }
  }

  private itemsOf(jobs: Jobs, items: unknown[]): unknown[] {
    const wanted = new Set(jobs);
    return this.task.jobs.flatMap((job, index) => (wanted.has(job) ? [items[index]] : []));
  }

  private openResponse(): Response | undefined {
    const [job] = this.task.jobs;
    const { reply } = job.message;
    if (reply === undefined) return undefined;
    return (this.response ??= new Response(job, reply, this.scope, () => {
      this.task.stop(new RedisMqError('INVALID_MESSAGE', 'A reply could not be sent.'));
    }));
  }
}
