import Denque from 'denque';
import { RedisMqError } from '../core/errors.js';
import type { Delivery, Holdings, Note, Verdict } from '../core/queue.js';
import { JobSet } from './job-set.js';
import { Job } from './job.js';
import type { Ledger } from './ledger.js';
import { noteOf, unchanged } from './policy.js';

/** The jobs that a consumer holds, from their arrival until their verdict is in the ledger. */
export class Holds {
  /** Jobs that could start now. Of a line, that is only the first. */
  readonly waiting = new Denque<Job>();
  readonly jobs = new JobSet();
  untaken = 0;
  untakenBytes = 0;
  /** How many could run side by side: the lines, and the jobs that are in none. */
  strands = 0;
  /** The first unsettled job of each line. */
  private readonly heads = new Map<string, Job>();

  constructor(private readonly ledger: Ledger) {}

  add(deliveries: readonly Delivery[], now: number): void {
    let last: Job | undefined;
    for (const delivery of deliveries) {
      const job = new Job(delivery, now);
      const { line } = delivery;
      this.jobs.add(job);
      this.untaken++;
      this.untakenBytes += delivery.bytes;
      if (line !== undefined && last?.delivery.line === line) {
        last.next = job;
        job.previous = last;
        job.isFollower = true;
      } else {
        if (line !== undefined) {
          // If Redis hands out a line that this process has, it had been taken away meanwhile.
          this.lose(this.heads.get(line));
          this.heads.set(line, job);
        }
        this.strands++;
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
    this.cutRuns(Infinity);
  }

  /** Forgets the untaken rest of each line that arrived before `time`. It is still in the line. */
  cutRuns(time: number): void {
    for (let job of this.heads.values()) {
      while (job.next?.isTaken) job = job.next;
      if (job.receivedAt < time) this.dropAfter(job);
    }
  }

  /** Lets go of what Redis says this consumer no longer holds, and returns how much that was. */
  loseAll(refs: readonly string[], lines: readonly string[]): number {
    const before = this.jobs.size;
    for (const line of lines) this.lose(this.heads.get(line));
    const lost = new Set(refs);
    for (const job of lost.size > 0 ? this.jobs.all() : []) {
      if (job.delivery.line === undefined && lost.has(job.delivery.ref)) this.lose(job);
    }
    return before - this.jobs.size;
  }

  list(): Holdings {
    const holdings: Holdings = { refs: [], lines: [...this.heads.keys()], identities: [] };
    for (const { delivery } of this.jobs.all()) {
      if (delivery.line === undefined) holdings.refs.push(delivery.ref);
      if (delivery.identity !== undefined) holdings.identities.push(delivery.identity);
    }
    this.ledger.addTo(holdings);
    return holdings;
  }

  /** Returns the next job of the line. */
  private settle(job: Job, verdict: Verdict): Job | undefined {
    const { line, identity } = job.delivery;
    // A job that is kept stays first in its line, and holds back all behind it.
    const laterNotes = verdict.kind === 'keep' ? this.dropAfter(job) : undefined;
    const { next } = job;
    this.ledger.record(job, verdict, next === undefined, laterNotes);
    if (identity !== undefined)
      this.ledger.recordIdentity(identity, verdict.kind === 'done', job.finishedBy);
    this.remove(job);
    if (next && line !== undefined) {
      next.previous = undefined;
      this.heads.set(line, next);
    } else {
      this.endStrand(job);
    }
    return next;
  }

  /** Returns the notes of those on which some handler has succeeded, by ref. */
  private dropAfter(last: Job): Record<string, Note> | undefined {
    let notes: Record<string, Note> | undefined;
    for (let job = last.next; job; job = job.next) {
      const { identity } = job.delivery;
      if (identity !== undefined) this.ledger.recordIdentity(identity, false, job.finishedBy);
      const note = job.finishedBy && noteOf(job);
      if (note) (notes ??= {})[job.delivery.ref] = note;
      this.remove(job);
    }
    last.next = undefined;
    return notes;
  }

  private lose(head: Job | undefined): void {
    if (head === undefined) return;
    const reason = new RedisMqError('LEASE_LOST', 'This consumer no longer holds the message.');
    for (let job: Job | undefined = head; job; job = job.next) {
      this.remove(job);
      job.task?.abort(reason);
    }
    this.endStrand(head);
  }

  private remove(job: Job): void {
    this.take(job);
    job.isGone = true;
    this.jobs.delete(job);
  }

  private endStrand({ delivery }: Job): void {
    this.strands--;
    if (delivery.line !== undefined) this.heads.delete(delivery.line);
  }
}
