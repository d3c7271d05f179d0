import { Alarm, waitAtMost, withTimeout } from '../../core/timing.js';

/** A handler that never ends must not stop the other suspects for ever. */
const PATIENCE_MS = 30_000;
/** Suspects are recovered together, but may arrive in several fetches. */
const GATHER_MS = 50;
/** So many may be blamed for one crash, and then have to be tried one at a time. */
const MAX_WIDTH = 64;
/** A suspect whose process has survived this long is unlikely to be the one that kills it. */
const PROBATION_MS = 200;
/** For how long the less blamed go first, so that crashes with another cause do not pile up on one message. */
const PRECEDENCE_MS = 5000;
/** More than this cannot all be to blame, and one at a time they would keep their keys waiting for minutes. */
const MAX_SINGLE = 8;
/** From here on none shares its turn, so that the harmless get two tries of their own before they are given up on. */
const NEVER_SHARED_CRASHES = 6;

export interface Suspect {
  crashes: number;
  /** Resolves to whether it was run. */
  tryOut(hasOwnTurn: boolean): Promise<boolean>;
}

/** Suspects that take turns, the least blamed first. It tries one more at once for each that seems harmless. */
class Line {
  private readonly waiting: Suspect[] = [];
  private running = 0;
  private width = 1;

  constructor(
    private readonly maxWidth: number,
    private readonly onChange: () => void,
  ) {}

  get isIdle(): boolean {
    return this.running + this.waiting.length === 0;
  }

  add(suspect: Suspect): void {
    const place = this.waiting.findLastIndex(({ crashes }) => crashes <= suspect.crashes) + 1;
    this.waiting.splice(place, 0, suspect);
  }

  /** Gives up the least blamed if too many wait. */
  takeSurplus(): Suspect | undefined {
    const mayShare = (this.waiting[0]?.crashes ?? Infinity) < NEVER_SHARED_CRASHES;
    return this.waiting.length > MAX_SINGLE && mayShare ? this.waiting.shift() : undefined;
  }

  startMore(): void {
    for (const suspect of this.waiting.splice(0, this.width - this.running)) void this.run(suspect);
  }

  private async run(suspect: Suspect): Promise<void> {
    this.running++;
    const tried = suspect.tryOut(this.maxWidth === 1);
    // Slow handlers would otherwise leave the slots idle, with whole keys waiting behind them.
    if (await withTimeout(PROBATION_MS, tried, () => Promise.resolve(true), false)) {
      this.width = Math.min(this.width + 1, this.maxWidth);
      this.onChange();
    }
    await waitAtMost(PATIENCE_MS, tried, 'unref');
    this.running--;
    this.onChange();
  }
}

/** Gives one queue's suspects their turns. A busy process leaves thousands behind. */
export class Turns {
  private readonly shared = new Line(MAX_WIDTH, () => this.startMore());
  private readonly single = new Line(1, () => this.startMore());
  private readonly alarm = new Alarm(() => this.startMore());
  private precedenceEndsAt = 0;

  add(suspect: Suspect, mayShare: boolean): void {
    if (!mayShare) this.precedenceEndsAt ||= performance.now() + PRECEDENCE_MS;
    (mayShare ? this.shared : this.single).add(suspect);
    const surplus = this.single.takeSurplus();
    if (surplus) this.shared.add(surplus);
    this.alarm.within(GATHER_MS);
  }

  private startMore(): void {
    this.shared.startMore();
    if (this.shared.isIdle || performance.now() >= this.precedenceEndsAt) this.single.startMore();
    else if (!this.single.isIdle) this.alarm.within(GATHER_MS);
    if (this.single.isIdle) this.precedenceEndsAt = 0;
  }
}
