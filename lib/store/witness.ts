import { PROTOCOL } from './protocol.js';
import type { ClockReading } from './protocol.js';

/** By how much two machines' timers may differ. */
const DRIFT = 0.0005;

/** Bounds on a pattern's steady time, for clock.lua. */
interface Expectation {
  earliest: number;
  latestByTimer: number;
  /** Later if this machine's own date has jumped too, as after it has slept. */
  latest: number;
  offset: number;
  /** An answer has shown that Redis's clock is ahead by more than any delay on the way. */
  isSure: boolean;
}

/** Carries a pattern's steady time from one script to the next, so that a step of Redis's clock shows. */
export class Witness {
  /** By `performance.now()`. */
  steppedAt = -Infinity;
  private last: (ClockReading & { askedAt: number; answeredAt: number; date: number }) | undefined;
  private isSure = false;

  /** The expectation as JSON, or '' until a script has asked the time. */
  testify(): string {
    return this.last ? JSON.stringify(this.expect()) : '';
  }

  private expect(): Expectation | undefined {
    if (this.last === undefined) return undefined;
    const { time, offset, askedAt, answeredAt, date } = this.last;
    const now = performance.now();
    const latestByTimer = Math.ceil(time + (now - askedAt) * (1 + DRIFT));
    const latest = Math.max(latestByTimer, time + Date.now() - date);
    const earliest = Math.floor(time + (now - answeredAt) * (1 - DRIFT));
    return { earliest, latestByTimer, latest, offset, isSure: this.isSure };
  }

  note(reading: ClockReading | undefined, askedAt: number): void {
    if (reading === undefined) return;
    const { time, offset, isDoubtful, hasStepped } = reading;
    const answeredAt = performance.now();
    if (hasStepped) this.steppedAt = answeredAt;
    this.isSure =
      isDoubtful === true && time > (this.expect()?.latest ?? Infinity) + PROTOCOL.clockToleranceMs;
    if (!this.isSure) this.last = { time, offset, askedAt, answeredAt, date: Date.now() };
  }
}
