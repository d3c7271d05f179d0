import Denque from 'denque';
import type { Change, Holdings, Settlement, Verdict } from '../core/queue.js';
import type { Job } from './job.js';

/** A change copies its message inside Redis, so a short script has room for only so many. */
const MAX_CHANGES = 200;
const MAX_CHANGED_BYTES = 1024 * 1024;
/** What writing a dead letter's error costs, as a number of payload bytes. */
const DEAD_LETTER_BYTES = 8192;

interface Entry {
  change: Change;
  bytes: number;
  onMade: (() => void) | undefined;
}

export interface Page {
  settlement: Settlement;
  /** To be called once Redis has the page. */
  confirm(refused: readonly string[]): void;
}

/** Verdicts that are not yet in Redis. */
export class Ledger {
  private acks: string[] = [];
  private finishedIdentities: string[] = [];
  private releasedIdentities: string[] = [];
  private partlyFinished: string[] = [];
  /** Each with the number of entries that must have been taken before it is due. */
  private readonly callbacks: { after: number; call: () => void }[] = [];
  private takenEntries = 0;
  private readonly entries = new Denque<Entry>();
  /** Each line's latest change, while further successes can still be added to it. */
  private readonly openRuns = new Map<string, Change>();

  constructor(private readonly onEntry: () => void) {}

  get isEmpty(): boolean {
    const others = this.releasedIdentities.length + this.callbacks.length;
    return this.acks.length === 0 && this.entries.isEmpty() && others === 0;
  }

  /** Whether something else, here or in another replica, waits for the write. */
  get isUrgent(): boolean {
    return !this.entries.isEmpty() || this.callbacks.length > 0;
  }

  /** `release` gives up the job's line. */
  record(
    { delivery, onSettled }: Job,
    verdict: Verdict,
    release: boolean,
    laterNotes?: Change['laterNotes'],
  ): void {
    const { ref, line, bytes } = delivery;
    this.onEntry();
    const isDone = verdict.kind === 'done';
    const onMade = isDone ? undefined : onSettled;
    if (isDone && line === undefined) {
      this.acks.push(ref);
      if (onSettled) this.afterWrite(onSettled);
      return;
    }
    const run = isDone && line !== undefined ? this.openRuns.get(line) : undefined;
    const change = run ?? { verdict, ref, line, count: 0, release, laterNotes };
    change.count++;
    change.release = release;
    if (run === undefined) this.entries.push({ change, bytes, onMade });
    if (isDone && onSettled) this.afterWrite(onSettled);
    if (line === undefined) return;
    if (isDone && !release) this.openRuns.set(line, change);
    else this.openRuns.delete(line);
  }

  recordIdentity(identity: string, isFinished: boolean, finishedBy?: readonly string[]): void {
    this.onEntry();
    if (finishedBy && !isFinished) this.partlyFinished.push(identity, finishedBy.join());
    (isFinished ? this.finishedIdentities : this.releasedIdentities).push(identity);
  }

  /** Calls back once everything recorded so far is in Redis. */
  afterWrite(callback: () => void): void {
    this.onEntry();
    this.callbacks.push({ after: this.takenEntries + this.entries.length, call: callback });
  }

  /** Adds what is recorded here, since Redis still counts it as held. */
  addTo({ refs, lines, identities }: Holdings): void {
    for (const ref of this.acks) refs.push(ref);
    for (const { change } of this.entries.toArray()) {
      if (change.line === undefined) refs.push(change.ref);
      else lines.push(change.line);
    }
    for (const identity of this.finishedIdentities) identities.push(identity);
  }

  /** Fetching while pages pile up would let the ledger grow without end. */
  get isBacklogged(): boolean {
    return this.entries.length > MAX_CHANGES * 2;
  }

  get ackCount(): number {
    return this.acks.length;
  }

  takeAcks(): string[] {
    const { acks } = this;
    this.acks = [];
    return acks;
  }

  restoreAcks(acks: string[]): void {
    this.acks = acks.concat(this.acks);
  }

  takePage(): Page {
    const entries: Entry[] = [];
    for (let bytes = 0; entries.length < MAX_CHANGES && bytes < MAX_CHANGED_BYTES;) {
      const entry = this.entries.shift();
      if (entry === undefined) break;
      entries.push(entry);
      bytes += entry.bytes + (entry.change.verdict.kind === 'dead' ? DEAD_LETTER_BYTES : 0);
    }
    const acks = this.takeAcks();
    const { finishedIdentities, releasedIdentities } = this;
    const partlyFinished = this.partlyFinished.splice(0);
    this.takenEntries += entries.length;
    const due = this.callbacks.findLastIndex(({ after }) => after <= this.takenEntries) + 1;
    const callbacks = this.callbacks.splice(0, due);
    this.finishedIdentities = [];
    this.releasedIdentities = [];
    this.openRuns.clear();
    const changes = entries.map(({ change }) => change);
    return {
      settlement: { acks, changes, finishedIdentities, releasedIdentities, partlyFinished },
      confirm: (refused) => {
        for (const { change, onMade } of entries) {
          if (onMade && !refused.includes(change.ref)) onMade();
        }
        for (const { call } of callbacks) call();
      },
    };
  }
}
