import { Observable } from 'rxjs';
import type { Subscriber } from 'rxjs';
import type { Log } from '../core/log.js';
import type { ResultListener } from '../producer/buffered.js';

/** What `emit` returns. It is hot, and unlike Nest's it remembers its result for late subscribers. */
export class Emission extends Observable<string> implements ResultListener {
  private result: string | Error | undefined = undefined;
  private subscribers: Subscriber<string>[] | undefined = undefined;
  private isObserved = false;
  onResult: ((result: { id?: string; error?: unknown }) => void) | undefined = undefined;

  constructor(private readonly log: Log) {
    super((subscriber) => {
      if (this.result !== undefined) this.tell(subscriber, this.result);
      else if (this.subscribers) this.subscribers.push(subscriber);
      else this.subscribers = [subscriber];
    });
  }

  stored(id: string): void {
    this.onResult?.({ id });
    this.settle(id);
  }

  failed(error: Error): void {
    this.onResult?.({ error });
    this.settle(error);
    if (this.isObserved) return;
    // A payload is refused before emit() returns, when nobody can have subscribed yet.
    setImmediate(() => {
      if (!this.isObserved)
        this.log.sample('error', () => `An emit() failed unobserved. ${error.message}`);
    });
  }

  private settle(result: string | Error): void {
    const { subscribers = [] } = this;
    this.result = result;
    this.subscribers = undefined;
    for (const subscriber of subscribers) this.tell(subscriber, result);
  }

  private tell(subscriber: Subscriber<string>, result: string | Error): void {
    this.isObserved ||= !subscriber.closed;
    if (typeof result !== 'string') {
      subscriber.error(result);
      return;
    }
    subscriber.next(result);
    subscriber.complete();
  }
}
