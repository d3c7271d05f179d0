import type { Runner, Tools } from '../../consumer/hooks.js';
import type { Job, Jobs } from '../../consumer/job.js';
import { MAX_PREFETCH_BYTES } from '../../consumer/prefetch.js';
import { Alarm } from '../../core/timing.js';

/**
 * This many failures with no success between them mean an outage rather than bad items. It is enough
 * to reach a single item of the largest batch, and with one call for each part that then remains
 * stays below forty calls.
 */
const OUTAGE_FAILURES = 24;

export interface BatchOption {
  size: number;
  waitMs: number;
}

/** Gathers waiting jobs into arrays, and narrows one that fails down to its bad items. */
export class BatchRunner implements Runner {
  private readonly alarm: Alarm;

  constructor(
    private readonly option: BatchOption,
    private readonly tools: Tools,
  ) {
    this.alarm = new Alarm(() => tools.executor.startMore());
  }

  hasGathered(now: number): boolean {
    const { size, waitMs } = this.option;
    const { waiting, untaken, untakenBytes } = this.tools.held;
    const leftMs = (waiting.peekFront()?.receivedAt ?? now) + waitMs - now;
    if (leftMs <= 0 || untaken >= size || untakenBytes >= MAX_PREFETCH_BYTES) return true;
    this.alarm.within(leftMs);
    return false;
  }

  takes(): boolean {
    return true;
  }

  async run(first: Job): Promise<void> {
    const { executor } = this.tools;
    // Shared by the items' delays, so that they come back as a batch.
    const jitter = Math.random();
    const parts: (readonly Job[])[] = [this.fill(first)];
    let failuresInARow = 0;
    for (let part = parts.pop(); part; part = parts.pop()) {
      // Those behind a job that is kept have gone back to their lane.
      const jobs = part.filter((job) => !job.isGone) as readonly Job[] as Jobs;
      if (jobs.length === 0) continue;
      const outcome = await executor.call(jobs);
      if (outcome.kind === 'success') failuresInARow = 0;
      if (outcome.kind === 'failure' && !outcome.isOfAll) failuresInARow++;
      const isOutage = outcome.kind === 'failure' && failuresInARow >= OUTAGE_FAILURES;
      const mayHaveBadItems = 'error' in outcome && !outcome.isOfAll && !isOutage;
      if (mayHaveBadItems && jobs.length > 1) {
        const middle = Math.ceil(jobs.length / 2);
        parts.push(jobs.slice(middle), jobs.slice(0, middle));
      } else {
        executor.judge(jobs, outcome, jitter);
      }
    }
  }

  close(): void {
    this.alarm.clear();
  }

  /** Adds jobs to `first`, each lane's in order, up to one that another runner wants. */
  private fill(first: Job): Job[] {
    const { executor, held } = this.tools;
    const jobs = [first];
    let follower = first.next;
    while (jobs.length < this.option.size) {
      const job = follower ?? held.waiting.peekFront();
      if (job === undefined) break;
      const isOurs = executor.runnerOf(job) === this;
      if (!isOurs && follower === undefined) break;
      if (follower === undefined) held.waiting.shift();
      const joins = isOurs && executor.admit(job);
      if (joins) jobs.push(job);
      follower = joins ? job.next : undefined;
    }
    return jobs;
  }
}
