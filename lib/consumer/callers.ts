import { RedisMqError } from '../core/errors.js';
import type { HeldJobs } from './held-jobs.js';
import type { Job, Now } from './job.js';
import { MAX_PREFETCH } from './prefetch.js';

/** A request that runs on for this long after its caller's deadline gives up its slot. */
const HUNG_REQUEST_MS = 300_000;

/** Stops or skips the requests whose callers have gone. */
export class Callers {
  /** Requests that were called off while they may have been waiting here. */
  private cancelled = new Set<unknown>();

  constructor(private readonly held: HeldJobs) {}

  hasLeft(job: Job): boolean {
    return this.cancelled.size > 0 && this.cancelled.has(job.message.reply?.requestId);
  }

  cancel(requestId: string): void {
    if (this.held.untaken > 0) this.cancelled.add(requestId);
    for (const job of this.held.all()) {
      if (job.task && job.message.reply?.requestId === requestId) {
        job.task.callOff(new RedisMqError('CANCELLED', 'The caller has unsubscribed.'));
      }
    }
  }

  review(now: Now): void {
    this.cancelled = new Set(this.held.untaken > 0 ? [...this.cancelled].slice(-MAX_PREFETCH) : []);
    for (const { task, message } of this.held.all()) {
      const deadline = task && message.reply ? (message.expiresAt ?? Infinity) : Infinity;
      const overdueMs = now(deadline) - deadline;
      if (overdueMs < 0) continue;
      const reason = new RedisMqError('TIMEOUT', "The caller's deadline has passed.");
      if (overdueMs < HUNG_REQUEST_MS) task?.callOff(reason);
      else task?.stop(reason);
    }
  }
}
