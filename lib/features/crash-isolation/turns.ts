import type { ExecutorControls } from '../../consumer/hooks.js';
import { Alarm, waitAtMost } from '../../core/timing.js';
import { Solitude } from './solitude.js';

/** A handler that never ends must not stop the other suspects for ever. */
const PATIENCE_MS = 30_000;
/** Suspects are recovered together, but may arrive in several fetches. */
const GATHER_MS = 50;
/** So many may be blamed for one crash, and then have to be tried one at a time. */
const MAX_WIDTH = 64;

export interface Suspect {
  crashes: number;
  /** Whether other suspects may be tried beside it. */
  mayShare: boolean;
  /** Resolves to whether it was run. */
  tryOut(): Promise<boolean>;
}

/**
 * Gives the suspects of all of a server's patterns their turns. It begins with one at a time, and tries
 * one more at once for each that proves harmless: a busy process leaves thousands behind.
 */
class Turns {
  readonly solitude: Solitude;
  private readonly waiting: Suspect[] = [];
  private readonly running = new Set<Suspect>();
  private readonly gathering = new Alarm(() => this.startMore());
  private width = 1;

  constructor(executors: readonly ExecutorControls[]) {
    this.solitude = new Solitude(executors);
  }

  add(suspect: Suspect): void {
    // The least blamed go first, so that crashes with another cause do not pile up on one message.
    const place = this.waiting.findLastIndex(({ crashes }) => crashes <= suspect.crashes) + 1;
    this.waiting.splice(place, 0, suspect);
    this.gathering.within(GATHER_MS);
  }

  private hasRoomFor({ mayShare }: Suspect): boolean {
    const [first] = this.running;
    return first === undefined || (mayShare && first.mayShare && this.running.size < this.width);
  }

  private startMore(): void {
    for (let next = this.waiting[0]; next && this.hasRoomFor(next); next = this.waiting[0]) {
      this.waiting.shift();
      void this.run(next);
    }
  }

  private async run(suspect: Suspect): Promise<void> {
    this.running.add(suspect);
    const tried = suspect.tryOut().then((hasRun) => {
      if (hasRun) this.width = Math.min(this.width + 1, MAX_WIDTH);
    });
    await waitAtMost(PATIENCE_MS, tried, 'unref');
    this.running.delete(suspect);
    this.startMore();
  }
}

const ofServers = new WeakMap<object, Turns>();

export function turnsOf(executors: readonly ExecutorControls[]): Turns {
  const turns = ofServers.get(executors) ?? new Turns(executors);
  ofServers.set(executors, turns);
  return turns;
}
