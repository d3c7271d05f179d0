import type { Change, Completions, Holdings, Queue, Verdict } from '../core/queue.js';
import type { HeldJobs, VerdictWriter } from './held-jobs.js';
import type { CompletionHooks } from './hooks.js';
import type { Job } from './job.js';
import { addNames, Lost, Unwritten } from './unwritten.js';
import type { Page } from './unwritten.js';

/** Fewer ACKs than this gather, if nothing waits for them. */
const TRICKLE_ACKS = 200;

/** Gathers verdicts, says when they are due, and keeps them until Redis has confirmed them. */
export class Completer implements VerdictWriter {
  private readonly unwritten = new Unwritten();
  private hooks: readonly CompletionHooks[] = [];
  /** Sent but not confirmed. It is sent again as it is, since only a repeat is harmless. */
  private page: (Page & Completions) | undefined;
  /** The refs of the changes that were dropped from it. */
  private readonly dropped: string[] = [];
  private acksOnWire = 0;

  constructor(private readonly onChange: () => void) {}

  get hasAcks(): boolean {
    return this.unwritten.ackCount > 0;
  }

  /** Whether it has anything that only a script can write. */
  get needsScript(): boolean {
    return this.unwritten.isAwaited || this.hooks.some(({ isEmpty }) => !isEmpty);
  }

  get hasUnconfirmedPage(): boolean {
    return this.page !== undefined;
  }

  get isBacklogged(): boolean {
    return this.unwritten.isBacklogged;
  }

  get hasUnwrittenVerdicts(): boolean {
    const { acks = [], changes = [] } = this.page ?? {};
    return !this.isEmpty || acks.length + changes.length + this.acksOnWire > 0;
  }

  private get isEmpty(): boolean {
    return !this.hasAcks && !this.needsScript;
  }

  use(hooks: readonly CompletionHooks[]): void {
    this.hooks = hooks;
  }

  record(
    job: Job,
    verdict: Verdict,
    releasesLane: boolean,
    laterNotes?: Change['laterNotes'],
  ): void {
    this.unwritten.add(job, verdict, releasesLane, laterNotes);
    this.onChange();
  }

  release(job: Job, isDone: boolean): void {
    for (const hooks of this.hooks) hooks.onRelease(job, isDone);
  }

  /** Resolves once everything recorded so far is in Redis. */
  written(): Promise<void> {
    this.onChange();
    return new Promise((resolve) => this.unwritten.afterWrite(resolve));
  }

  /** `haveGathered` is asked if only a few ACKs wait. */
  isDue(haveGathered: () => boolean): boolean {
    if (this.isEmpty) return false;
    const { isAwaited, ackCount } = this.unwritten;
    return isAwaited || ackCount >= TRICKLE_ACKS || haveGathered();
  }

  /** All that Redis should have under this consumer's name. */
  holdings(held: HeldJobs): Holdings {
    const holdings = { ...held.list(), extras: {} };
    this.unwritten.addTo(holdings);
    if (this.page) addNames(holdings, this.page.acks, this.page.changes);
    for (const hooks of this.hooks) Object.assign(holdings.extras, hooks.held(held.all()));
    return holdings;
  }

  /** How many finished messages Redis may still count as held when it gets a fetch, or a wait. */
  unsettled(isForWait: boolean): number {
    const { changeCount, ackCount } = this.unwritten;
    return isForWait ? changeCount + ackCount + this.acksOnWire : changeCount;
  }

  /** Drops the verdicts on what this consumer no longer holds. */
  forget(names: Pick<Holdings, 'refs' | 'lanes'>): void {
    if (names.refs.length + names.lanes.length === 0) return;
    const [lost, page] = [new Lost(names), this.page];
    this.unwritten.forget(lost);
    if (page === undefined) return;
    for (const change of page.changes)
      if (!lost.sparesChange(change)) this.dropped.push(change.ref);
    page.acks = page.acks.filter(lost.sparesAck);
    page.changes = page.changes.filter(lost.sparesChange);
  }

  /** What the next exchange is to write: the same as the last one, unless that was confirmed. */
  nextPage(): Completions {
    if (this.page) return this.page;
    const extras = {};
    for (const hooks of this.hooks) Object.assign(extras, hooks.take());
    return (this.page = Object.assign(this.unwritten.takePage(), { extras }));
  }

  /** Frees it for the next page. Call the result once that is on its way. */
  confirmPage(refused: readonly string[]): () => void {
    const { page } = this;
    const unmade = this.dropped.splice(0).concat(refused);
    this.page = undefined;
    return () => page?.confirm(unmade);
  }

  async sendAcks(acknowledge: NonNullable<Queue['acknowledge']>): Promise<void> {
    const refs = this.unwritten.takeAcks();
    this.acksOnWire += refs.length;
    try {
      await acknowledge(refs);
    } catch (error) {
      this.unwritten.restoreAcks(refs);
      throw error;
    } finally {
      this.acksOnWire -= refs.length;
    }
  }
}
