import Denque from 'denque';
import { RedisMqError } from '../core/errors.js';
import type { Change, Delivery, Holdings, Verdict } from '../core/queue.js';
import { Job } from './job.js';
import { noteOf, unchanged } from './verdicts.js';

export interface VerdictWriter {
  record(
    job: Job,
    verdict: Verdict,
    releasesLane: boolean,
    laterNotes?: Change['laterNotes'],
  ): void;
  /** The consumer lets go of the job, with a verdict or without. */
  release(job: Job, isDone: boolean): void;
}

type Names = Pick<Holdings, 'refs' | 'lanes'>;

/** The jobs that a consumer holds, from their arrival until their verdict. It keeps each lane in order. */
export class HeldJobs {
  /** Jobs that could start now. Of a lane, that is only the first. */
  readonly waiting = new Denque<Job>();
  untaken = 0;
  untakenBytes = 0;
  /** The lanes, and the jobs that are in none. */
  private runs = 0;
  /** Jobs that are held but need no slot for now, and so leave room for others. */
  private readonly aside = new Set<Job>();
  private readonly jobs = new Set<Job>();
  /** The first unsettled job of each lane. */
  private readonly heads = new Map<string, Job>();

  constructor(private readonly writer: VerdictWriter) {}

  get size(): number {
    return this.jobs.size;
  }

  get active(): number {
    return this.size - this.aside.size;
  }

  /** How many could run side by side. */
  get independent(): number {
    return Math.max(this.runs - this.aside.size, 0);
  }

  setAside(job: Job): void {
    if (!job.isGone) this.aside.add(job);
  }

  bringBack(job: Job): void {
    this.aside.delete(job);
  }

  /** A copy, so that jobs can be removed while it is walked. */
  all(): Job[] {
    return [...this.jobs];
  }

  add(deliveries: readonly Delivery[], now: number): void {
    let last: Job | undefined;
    for (const delivery of deliveries) {
      const job = new Job(delivery, now);
      const { lane } = delivery;
      this.jobs.add(job);
      this.untaken++;
      this.untakenBytes += delivery.bytes;
      if (lane !== undefined && last?.delivery.lane === lane) {
        last.next = job;
        job.previous = last;
        job.isFollower = true;
      } else {
        if (lane !== undefined) {
          // If Redis hands out a lane that this process has, it had been taken away meanwhile.
          this.loseRun(this.heads.get(lane));
          this.heads.set(lane, job);
        }
        this.runs++;
        this.waiting.push(job);
      }
      last = job;
    }
  }

  take(job: Job): void {
    if (job.isTaken) return;
    job.isTaken = true;
    this.untaken--;
    this.untakenBytes -= job.delivery.bytes;
  }

  /** Records the verdict, after those of the jobs before it. */
  conclude(concluded: Job, verdict: Verdict): void {
    if (concluded.isGone) return;
    concluded.verdict = verdict;
    if (concluded.previous) return;
    let job: Job | undefined = concluded;
    while (job?.verdict) job = this.settle(job, job.verdict);
    if (job && !job.isTaken) this.waiting.push(job);
  }

  /** Gives all that has not started back to Redis. */
  handBack(): void {
    for (let job = this.waiting.shift(); job; job = this.waiting.shift()) {
      this.conclude(job, unchanged(job));
    }
    for (const job of this.aside) if (!job.task) this.conclude(job, unchanged(job));
    this.cutRuns(Infinity);
  }

  /** Forgets the untaken rest of each run that arrived before `time`. It is still in its lane. */
  cutRuns(time: number): void {
    for (let job of this.heads.values()) {
      while (job.next?.isTaken) job = job.next;
      if (job.receivedAt < time) this.dropAfter(job);
    }
  }

  /** Lets go of what this consumer no longer holds in Redis, and returns how much that was. */
  lose({ refs, lanes }: Names): number {
    const before = this.size;
    for (const lane of lanes) this.loseRun(this.heads.get(lane));
    const lost = new Set(refs);
    for (const job of lost.size > 0 ? this.all() : []) {
      if (job.delivery.lane === undefined && lost.has(job.delivery.ref)) this.loseRun(job);
    }
    return before - this.size;
  }

  list(): Names {
    const loose = this.all().filter(({ delivery }) => delivery.lane === undefined);
    return { refs: loose.map(({ delivery }) => delivery.ref), lanes: [...this.heads.keys()] };
  }

  /** Returns the next job of the lane. */
  private settle(job: Job, verdict: Verdict): Job | undefined {
    const { lane } = job.delivery;
    // A job that is kept stays first in its lane, and holds back all behind it.
    const laterNotes = verdict.kind === 'keep' ? this.dropAfter(job) : undefined;
    const { next } = job;
    this.writer.record(job, verdict, next === undefined, laterNotes);
    this.writer.release(job, verdict.kind === 'done');
    job.shed();
    this.remove(job);
    if (next && lane !== undefined) {
      next.previous = undefined;
      this.heads.set(lane, next);
    } else {
      this.endRun(job);
    }
    return next;
  }

  /** Returns their notes by ref, if some handler has succeeded on any of them. */
  private dropAfter(last: Job): Change['laterNotes'] {
    if (last.next === undefined) return undefined;
    const notes: Change['laterNotes'] = {};
    for (let job: Job | undefined = last.next; job; job = job.next) {
      notes[job.delivery.ref] = job.finishedBy && noteOf(job);
      this.writer.release(job, false);
      this.remove(job);
    }
    last.next = undefined;
    return Object.values(notes).some(Boolean) ? notes : undefined;
  }

  private loseRun(head: Job | undefined): void {
    if (head === undefined) return;
    const reason = new RedisMqError('LEASE_LOST', 'This consumer no longer holds the message.');
    for (let job: Job | undefined = head; job; job = job.next) {
      this.remove(job);
      job.task?.abort(reason);
    }
    this.endRun(head);
  }

  private remove(job: Job): void {
    this.take(job);
    job.isGone = true;
    this.jobs.delete(job);
    if (this.aside.size > 0) this.aside.delete(job);
  }

  private endRun({ delivery }: Job): void {
    this.runs--;
    if (delivery.lane !== undefined) this.heads.delete(delivery.lane);
  }
}
