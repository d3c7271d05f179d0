import { setTimeout as pause } from 'node:timers/promises';
import type { ExecutorControls } from '../../consumer/hooks.js';
import { waitAtMost } from '../../core/timing.js';
import { Solitude } from './solitude.js';

/** A handler that never ends must not stop the other suspects for ever. */
const PATIENCE_MS = 30_000;
/** Suspects are recovered together, but may arrive in several fetches. */
const GATHER_MS = 50;

export interface Suspect {
  crashes: number;
  tryOut(): Promise<void>;
}

/** Lets the suspects of all of a server's patterns run one at a time. */
class Turns {
  readonly solitude: Solitude;
  private readonly waiting: Suspect[] = [];
  private isRunning = false;

  constructor(executors: readonly ExecutorControls[]) {
    this.solitude = new Solitude(executors);
  }

  add(suspect: Suspect): void {
    // The least blamed go first, so that crashes with another cause do not pile up on one message.
    const place = this.waiting.findLastIndex(({ crashes }) => crashes <= suspect.crashes) + 1;
    this.waiting.splice(place, 0, suspect);
    if (!this.isRunning) void this.run();
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    await pause(GATHER_MS);
    for (let next = this.waiting.shift(); next; next = this.waiting.shift()) {
      await waitAtMost(PATIENCE_MS, next.tryOut(), 'unref');
      await this.solitude.makeAmends();
    }
    this.isRunning = false;
  }
}

const ofServers = new WeakMap<object, Turns>();

export function turnsOf(executors: readonly ExecutorControls[]): Turns {
  const turns = ofServers.get(executors) ?? new Turns(executors);
  ofServers.set(executors, turns);
  return turns;
}
