import { type Message, nowMs } from '../message.js';
import type { Scenario } from '../scenario.js';

export interface Checkpoint {
  atMs: number;
  rssBytes: number;
}

/** Checks that every group handles each of `count` messages once, and in order where that is due. */
export class Tally {
  readonly expected: number;
  readonly done: Promise<void>;
  readonly latenciesMs: number[] = [];
  /** Taken as each tenth of the messages is completed. */
  readonly tenths: Checkpoint[] = [];
  readonly seen: Uint8Array;
  handled = 0;
  firstAtMs = Infinity;
  fault: string | undefined;

  private readonly lastSeqByKey: Int32Array | undefined;
  private nextTenth: number;
  private finish!: () => void;

  constructor(
    private readonly count: number,
    { groups = 1, orderedKeys }: Scenario,
  ) {
    this.expected = count * groups;
    this.seen = new Uint8Array(this.expected);
    this.lastSeqByKey = orderedKeys ? new Int32Array(orderedKeys) : undefined;
    this.nextTenth = this.expected / 10;
    this.done = new Promise((resolve) => (this.finish = resolve));
  }

  record({ seq, userId, dueAtMs }: Message, groupIndex: number): void {
    const slot = groupIndex * this.count + seq;
    if (this.seen[slot] !== 0) return this.fail(`Message ${seq} came twice, or was never sent`);
    this.seen[slot] = 1;

    if (this.lastSeqByKey) {
      if (seq < this.lastSeqByKey[userId]!) return this.fail(`Message ${seq} came out of order`);
      this.lastSeqByKey[userId] = seq;
    }
    if (dueAtMs) this.latenciesMs.push(nowMs() - dueAtMs);
    if (++this.handled === 1) this.firstAtMs = nowMs();
    if (this.handled >= this.nextTenth) {
      this.tenths.push({ atMs: nowMs(), rssBytes: process.memoryUsage.rss() });
      this.nextTenth = (this.expected * (this.tenths.length + 1)) / 10;
    }
    if (this.handled === this.expected) this.finish();
  }

  fail(fault: string): void {
    this.fault ??= fault;
    this.finish();
  }
}
