import type { Broker } from '../core/mode.js';
import { Alarm } from '../core/timing.js';

const POLL_MS = 500;
/**
 * Counted in polls rather than time, so that our own stall or outage never makes a peer look dead.
 * It is several times what a live peer needs to reconnect.
 */
const POLLS_UNTIL_DEAD = 6;

/** Notices within seconds that another consumer's process has died. */
export class PeerWatch {
  private readonly misses = new Map<string, number>();
  private readonly alarm = new Alarm(() => void this.poll());
  private state: 'idle' | 'polling' | 'closed' = 'idle';

  constructor(
    private readonly broker: Broker,
    private readonly onDead: (consumers: string[]) => void,
  ) {}

  watch(consumers: readonly string[]): void {
    for (const consumer of consumers) {
      if (this.broker.canWatch(consumer) && !this.misses.has(consumer))
        this.misses.set(consumer, 0);
    }
    if (this.state === 'idle' && this.misses.size > 0) this.alarm.within(POLL_MS);
  }

  close(): void {
    this.state = 'closed';
    this.alarm.clear();
  }

  private async poll(): Promise<void> {
    this.state = 'polling';
    const asked = [...this.misses.keys()];
    const absent = new Set(await this.broker.absent(asked).catch(() => []));
    if ((this.state as string) === 'closed') return;
    const dead: string[] = [];
    for (const consumer of asked) {
      const misses = absent.has(consumer) ? (this.misses.get(consumer) ?? 0) + 1 : 0;
      this.misses.set(consumer, misses);
      if (misses >= POLLS_UNTIL_DEAD) dead.push(consumer);
    }
    for (const consumer of dead) this.misses.delete(consumer);
    if (dead.length > 0) this.onDead(dead);
    this.state = 'idle';
    this.watch([]);
  }
}
