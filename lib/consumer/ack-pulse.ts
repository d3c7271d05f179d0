import { Alarm } from '../core/timing.js';

/** In a steady trickle, ACKs gather for this long rather than each taking a round trip. */
const ACK_GAP_MS = 25;

/** Lets all of a server's queues write their ACKs at one moment, and so in one write. */
export class AckPulse {
  private readonly waiting = new Set<() => void>();
  private readonly alarm = new Alarm(() => this.beat());
  private beatAt = -Infinity;
  private isBeating = false;

  /** Whether ACKs may be written now. If not, `write` is called when they may. */
  admits(write: () => void): boolean {
    if (this.isBeating) return true;
    const now = performance.now();
    if (!this.alarm.isSet && now - this.beatAt >= ACK_GAP_MS) {
      this.beatAt = now;
      return true;
    }
    this.waiting.add(write);
    if (!this.alarm.isSet) this.alarm.within(this.beatAt + ACK_GAP_MS - now);
    return false;
  }

  close(): void {
    this.alarm.clear();
  }

  private beat(): void {
    const due = [...this.waiting];
    this.waiting.clear();
    this.beatAt = performance.now();
    this.isBeating = true;
    for (const write of due) write();
    this.isBeating = false;
  }
}
