import { isObservable, Subscription } from 'rxjs';
import type { Observable } from 'rxjs';
import { RedisMqError } from '../core/errors.js';
import type { QueueSettings } from '../core/settings.js';
import type { Services } from '../consumer/consumer.js';
import { Forwards } from '../features/forward/forwards.js';
import type { Forwarding } from '../features/forward/forwards.js';
import { SUCCESS } from '../consumer/job.js';
import type { Jobs, Outcome, Task } from '../consumer/job.js';
import { RedisMqContext } from './context.js';
import type { ContextHost, Thrown } from './context.js';
import type { Handler } from './handlers.js';
import { outcomeOf } from './outcome.js';
import { INTERNAL_ERROR } from './response.js';

/** What all calls of one pattern's handlers share. */
export interface CallScope {
  readonly services: Services;
  readonly contextArgs: readonly [string];
  readonly forwarding: Forwarding;
}

/** What a call tells the invocation that it is part of. */
export interface CallListener {
  readonly task: Task;
  onValue(value: unknown, isLast: boolean, isFromFilter: boolean): void;
  onCallEnd(call: HandlerCall): void;
}

/**
 * Runs one handler and finds out how it really ended. Nest resolves a handler's promise even when
 * user code throws: the failure is an Observable that errors, or whatever a filter made of it. Behind
 * an interceptor, the user's code does not even start until that Observable is subscribed.
 */
export class HandlerCall implements ContextHost {
  readonly context: RedisMqContext;
  /** Set when it has ended. */
  outcome: Outcome | undefined = undefined;
  /** The error as Nest would show it to a caller. */
  shown: { error: unknown } | undefined = undefined;
  thrown: Thrown | undefined = undefined;
  effects: Forwards | undefined = undefined;
  /** Behind an interceptor, the promise of the user's own function. */
  intercepted: Promise<unknown> | undefined = undefined;
  private called: Promise<unknown> | undefined = undefined;
  /** The handler's promise, and then each Observable that it leads to. */
  private open = 1;
  private subscriptions: Subscription | undefined = undefined;

  constructor(
    readonly handler: Handler,
    readonly jobs: Jobs,
    private readonly scope: CallScope,
    private readonly listener: CallListener,
  ) {
    this.context = new RedisMqContext(scope.contextArgs, this, jobs);
  }

  get task(): Task {
    return this.listener.task;
  }

  get settings(): QueueSettings {
    return this.scope.services.settings;
  }

  run(data: unknown): void {
    this.called = this.handler.call(data, this.context) as Promise<unknown>;
    this.called.then(
      (result) => {
        if (isObservable(result)) {
          this.follow(result);
          return;
        }
        this.listener.onValue(result, true, this.thrown !== undefined);
        this.closeOne();
      },
      (error: unknown) => this.onError(error, INTERNAL_ERROR),
    );
  }

  async whenReturned(): Promise<void> {
    await this.called;
    await this.intercepted;
  }

  /** Makes it a failure for a reason that lies outside the handler, and stops waiting for that. */
  fail(error: unknown, shown: unknown, blame?: { isOfAll: true }): void {
    this.subscriptions?.unsubscribe();
    this.shown = { error: shown };
    this.outcome = { ...this.judge({ error }, undefined), ...blame };
  }

  forward(jobs: Jobs, pattern: unknown, data: unknown): void {
    if (this.outcome !== undefined) {
      throw new RedisMqError('CLOSED', 'forward() was called after the handler had ended.');
    }
    (this.effects ??= new Forwards(this.scope.forwarding, this.handler.id)).add(
      jobs,
      pattern,
      data,
    );
  }

  private follow(results: Observable<unknown>): void {
    if (this.outcome !== undefined) return;
    (this.subscriptions ??= new Subscription()).add(
      results.subscribe({
        next: (value) => {
          if (isObservable(value)) {
            // Nest 11 emits an async filter's stream as a value.
            this.open++;
            this.follow(value);
            return;
          }
          this.listener.onValue(value, false, this.thrown !== undefined);
        },
        error: (error: unknown) => this.onError(error, error),
        complete: () => this.closeOne(),
      }),
    );
  }

  private onError(error: unknown, shown: unknown): void {
    if (this.outcome !== undefined) return;
    this.shown = { error: shown };
    this.end(this.judge(this.thrown ?? { error }, error));
  }

  private closeOne(): void {
    if (--this.open > 0 || this.outcome !== undefined) return;
    const { thrown } = this;
    // What a filter returns is a reply. It does not undo the failure.
    this.end(thrown && !thrown.isAcknowledged ? this.judge(thrown, undefined) : SUCCESS);
  }

  private judge(thrown: Thrown, filtered: unknown): Outcome {
    const { error } = thrown;
    const { extras } = this.handler.call;
    return outcomeOf(thrown, filtered, (isRefusal) =>
      this.scope.services.isFinal({ error, isRefusal, extras }),
    );
  }

  private end(outcome: Outcome): void {
    this.outcome = outcome;
    this.listener.onCallEnd(this);
  }
}
