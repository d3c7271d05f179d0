import type { Broker } from '../core/mode.js';
import { Alarm, ignore } from '../core/timing.js';

const POLL_MS = 500;
/** While no peer holds a message, nothing waits for its death to be noticed. */
const IDLE_POLL_MS = 5000;
/** A process that holds messages says so this often, and is believed for several times as long. */
const BUSY_GAP_MS = 2000;
const BUSY_FOR_MS = 10_000;
/**
 * Counted in polls rather than time, so that our own stall or outage never makes a peer look dead.
 * It is several times what a live peer needs to reconnect.
 */
const POLLS_UNTIL_DEAD = 6;

/** What broke our own subscription may have broken that of a peer whose event loop is stalled. */
const POLLS_AFTER_GAP = 120;

/** Notices within seconds that another consumer's subscription has ended, as it does when a process dies. */
export class PeerWatch {
  private readonly misses = new Map<string, number>();
  private readonly alarm = new Alarm(() => void this.poll());
  private state: 'idle' | 'polling' | 'closed' = 'idle';
  private busyUntil = -Infinity;
  private saidBusyAt = -Infinity;

  constructor(
    private readonly broker: Broker,
    /** It is also called with none when one is first missed, since its lease has to be watched too. */
    private readonly onAbsent: (consumers: string[]) => void,
  ) {}

  watch(consumers: readonly string[]): void {
    for (const consumer of consumers) {
      if (this.broker.canWatch(consumer) && !this.misses.has(consumer))
        this.misses.set(consumer, 0);
    }
    if (this.state !== 'idle' || this.misses.size === 0) return;
    const isUrgent = performance.now() < this.busyUntil || [...this.misses.values()].some(Boolean);
    this.alarm.within(isUrgent ? POLL_MS : IDLE_POLL_MS);
  }

  /** A peer may hold messages. */
  noteBusy(): void {
    this.busyUntil = performance.now() + BUSY_FOR_MS;
    this.watch([]);
  }

  /** For whenever this process holds messages. Returns whether it is time to say so. */
  shouldSayBusy(now: number): boolean {
    if (this.misses.size === 0 || now - this.saidBusyAt < BUSY_GAP_MS) return false;
    this.saidBusyAt = now;
    return true;
  }

  /** Until a peer is seen again, only its lease says whether it lives. */
  noteGap(): void {
    for (const consumer of this.misses.keys()) this.misses.set(consumer, -POLLS_AFTER_GAP);
    this.noteBusy();
  }

  close(): void {
    this.state = 'closed';
    this.alarm.clear();
  }

  private async poll(): Promise<void> {
    this.state = 'polling';
    const asked = [...this.misses.keys()];
    const absent = await this.broker.absent(asked).catch(ignore);
    if ((this.state as string) === 'closed') return;
    const dead: string[] = [];
    let isAnyNewlyMissed = false;
    for (const consumer of asked) {
      const before = this.misses.get(consumer) ?? 0;
      const isMissed = absent?.includes(consumer) === true;
      const misses = isMissed ? before + 1 : absent ? 0 : Math.min(before, 0);
      this.misses.set(consumer, misses);
      isAnyNewlyMissed ||= misses === 1;
      if (misses >= POLLS_UNTIL_DEAD) dead.push(consumer);
    }
    for (const consumer of dead) this.misses.delete(consumer);
    if (dead.length > 0 || isAnyNewlyMissed) this.onAbsent(dead);
    this.state = 'idle';
    this.watch([]);
  }
}
