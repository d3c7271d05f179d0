import type { Job } from './job.js';

/** Jobs in no order. At these rates a `Set` spends much of its time growing and rehashing. */
export class JobSet {
  private readonly jobs: Job[] = [];

  get size(): number {
    return this.jobs.length;
  }

  add(job: Job): void {
    job.place = this.jobs.push(job) - 1;
  }

  delete(job: Job): void {
    if (this.jobs[job.place] !== job) return;
    const last = this.jobs.pop() as Job;
    if (last === job) return;
    this.jobs[job.place] = last;
    last.place = job.place;
  }

  /** A copy, so that jobs can be removed while it is walked. */
  all(): Job[] {
    return [...this.jobs];
  }
}
