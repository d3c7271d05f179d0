import type { CompletionHooks } from '../../consumer/hooks.js';
import type { Job } from '../../consumer/job.js';
import { DONE, unchanged } from '../../consumer/verdicts.js';
import type { Extras, Verdict } from '../../core/queue.js';

/** How long to wait before looking again whether another copy of a message is still running. */
const COPY_WAIT_MS = 200;

/** The handlers that have succeeded on the job, or on a copy of it. */
function finishedBy(job: Job): readonly string[] | undefined {
  const ofCopies = job.delivery.mark('finishedBy');
  if (ofCopies === '') return job.finishedBy;
  return [...new Set([...(job.finishedBy ?? []), ...ofCopies.split(',')])];
}

export function screenCopies(job: Job): Verdict | undefined {
  const copy = job.delivery.mark('copy');
  if (copy === 'finished') return DONE;
  // Behind another job of its lane, the running copy is likely that one, and done by now.
  if (copy === 'running') return unchanged(job, job.isFollower ? 0 : COPY_WAIT_MS);
  job.finishedBy = finishedBy(job);
  return undefined;
}

/** The locked identities that this consumer is done with, until hooks.lua has them. */
export class Identities implements CompletionHooks {
  private finished: string[] = [];
  private released: string[] = [];
  /** The handlers that have succeeded on a released identity. */
  private handlers = new Map<string, string>();

  get isEmpty(): boolean {
    return this.finished.length + this.released.length === 0;
  }

  onRelease(job: Job, isDone: boolean): void {
    const identity = job.delivery.mark('identity');
    if (identity === '') return;
    (isDone ? this.finished : this.released).push(identity);
    const handlers = isDone ? undefined : finishedBy(job);
    if (handlers) this.handlers.set(identity, handlers.join());
  }

  take(): Extras {
    const { finished, released, handlers } = this;
    [this.finished, this.released, this.handlers] = [[], [], new Map<string, string>()];
    return { idempotency: { finished, released, finishedBy: Object.fromEntries(handlers) } };
  }

  held(jobs: readonly Job[]): Extras {
    const identities = jobs.map(({ delivery }) => delivery.mark('identity'));
    return { identities: identities.concat(this.finished) };
  }
}
