import Denque from 'denque';
import type { Change, Holdings, Verdict } from '../core/queue.js';
import type { Job } from './job.js';

/** A change copies its message inside Redis, so a short script has room for only so many. */
const MAX_CHANGES = 200;
const MAX_CHANGED_BYTES = 1024 * 1024;
/** What writing an error costs, as a number of payload bytes. */
const ERROR_BYTES = 8192;

interface Entry {
  change: Change;
  bytes: number;
  onMade: (() => void) | undefined;
  isLost: boolean;
}

type Names = Pick<Holdings, 'refs' | 'lanes'>;

/** Adds what these verdicts are about, which Redis still counts as held. */
export function addNames({ refs, lanes }: Names, acks: string[], changes: Change[]): void {
  for (const ref of acks) refs.push(ref);
  for (const { ref, lane } of changes) {
    if (lane === undefined) refs.push(ref);
    else lanes.push(lane);
  }
}

/** What Redis no longer has under this consumer's name. A verdict on it could hit another message. */
export class Lost {
  private readonly refs: Set<string>;
  private readonly lanes: Set<string>;

  constructor({ refs, lanes }: Names) {
    [this.refs, this.lanes] = [new Set(refs), new Set(lanes)];
  }

  sparesAck = (ref: string): boolean => !this.refs.has(ref);

  sparesChange = ({ ref, lane }: Change): boolean =>
    lane === undefined ? !this.refs.has(ref) : !this.lanes.has(lane);
}

/** As many verdicts as one script takes. */
export interface Page {
  acks: string[];
  changes: Change[];
  /** To be called once Redis has the page. */
  confirm(refused: readonly string[]): void;
}

/** Verdicts that have not been sent to Redis. */
export class Unwritten {
  private acks: string[] = [];
  /** Each with the number of entries that must have been taken before it is due. */
  private readonly callbacks: { after: number; call: () => void }[] = [];
  private takenEntries = 0;
  private readonly entries = new Denque<Entry>();
  /** Each lane's latest change, while further successes can still be added to it. */
  private readonly openRuns = new Map<string, Change>();

  get ackCount(): number {
    return this.acks.length;
  }

  /** Whether something, here or in another replica, waits for the write. Nothing does for an ACK. */
  get isAwaited(): boolean {
    return !this.entries.isEmpty() || this.callbacks.length > 0;
  }

  get changeCount(): number {
    return this.entries.length;
  }

  /** Fetching while pages pile up would let them grow without end. */
  get isBacklogged(): boolean {
    return this.entries.length > MAX_CHANGES * 2;
  }

  /** `release` gives up the job's lane. */
  add(
    { delivery, onSettled }: Job,
    verdict: Verdict,
    release: boolean,
    laterNotes?: Change['laterNotes'],
  ): void {
    const { ref, lane, bytes } = delivery;
    const isDone = verdict.kind === 'done';
    if (lane === undefined && isDone) {
      this.acks.push(ref);
    } else {
      const run = lane !== undefined && isDone ? this.openRuns.get(lane) : undefined;
      const count = laterNotes ? Object.keys(laterNotes).length : 0;
      const change = run ?? { verdict, ref, lane, count, lastRef: undefined, laterNotes, release };
      if (run) change.lastRef = ref;
      change.count++;
      change.release = release;
      if (run === undefined)
        this.entries.push({ change, bytes, onMade: isDone ? undefined : onSettled, isLost: false });
      if (lane !== undefined && isDone && !release) this.openRuns.set(lane, change);
      else if (lane !== undefined) this.openRuns.delete(lane);
    }
    if (isDone && onSettled) this.afterWrite(onSettled);
  }

  /** Calls back once everything added so far is in Redis. */
  afterWrite(callback: () => void): void {
    this.callbacks.push({ after: this.takenEntries + this.entries.length, call: callback });
  }

  addTo(names: Names): void {
    const owed = this.entries.toArray().filter(({ isLost }) => !isLost);
    addNames(
      names,
      this.acks,
      owed.map(({ change }) => change),
    );
  }

  forget(lost: Lost): void {
    this.acks = this.acks.filter(lost.sparesAck);
    for (const entry of this.entries.toArray()) entry.isLost ||= !lost.sparesChange(entry.change);
    this.openRuns.clear();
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
      this.takenEntries++;
      if (entry.isLost) continue;
      entries.push(entry);
      bytes += entry.bytes + (entry.change.verdict.kind === 'failed' ? ERROR_BYTES : 0);
    }
    const due = this.callbacks.findLastIndex(({ after }) => after <= this.takenEntries) + 1;
    const callbacks = this.callbacks.splice(0, due);
    this.openRuns.clear();
    return {
      acks: this.takeAcks(),
      changes: entries.map(({ change }) => change),
      confirm: (refused) => {
        for (const { change, onMade } of entries) {
          if (onMade && !refused.includes(change.ref)) onMade();
        }
        for (const { call } of callbacks) call();
      },
    };
  }
}
