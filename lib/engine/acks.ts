import type { Queue } from '../core/queue.js';
import { Alarm } from '../core/timing.js';
import type { Ledger } from './ledger.js';

/** In a steady trickle, ACKs gather for this long rather than each taking a round trip. */
const ACK_GAP_MS = 5;
const TRICKLE_ACKS = 200;

export interface AcksOwner {
  onDue(): void;
  onSent(): void;
  onFailure(error: unknown): void;
}

/** Decides when a ledger is written, and sends its plain ACKs where they need no script. */
export class Acks {
  onWire = 0;
  private writtenAt = 0;
  private readonly alarm: Alarm;

  constructor(
    private readonly ledger: Ledger,
    private readonly owner: AcksOwner,
  ) {
    this.alarm = new Alarm(() => owner.onDue());
  }

  /** If not yet, the owner is told when. */
  isDue(mayGather: boolean): boolean {
    const { ledger } = this;
    if (ledger.isEmpty) return false;
    if (!mayGather || ledger.isUrgent || ledger.ackCount >= TRICKLE_ACKS) return true;
    const leftMs = this.writtenAt + ACK_GAP_MS - performance.now();
    if (leftMs > 0) this.alarm.within(leftMs);
    return leftMs <= 0;
  }

  noteWrite(): void {
    this.writtenAt = performance.now();
  }

  send(acknowledge: NonNullable<Queue['acknowledge']>): void {
    const refs = this.ledger.takeAcks();
    this.noteWrite();
    this.onWire++;
    void acknowledge(refs)
      .catch((error: unknown) => {
        this.ledger.restoreAcks(refs);
        this.owner.onFailure(error);
      })
      .then(() => {
        this.onWire--;
        this.owner.onSent();
      });
  }

  close(): void {
    this.alarm.clear();
  }
}
