import { setTimeout as pause } from 'node:timers/promises';
import type { ExecutorControls } from '../../consumer/hooks.js';
import { waitAtMost } from '../../core/timing.js';

/** A handler that never ends must not stop the others for ever. */
const PATIENCE_MS = 30_000;
/** Suspects are rare, so looking now and then is cheaper than being told of every call. */
const POLL_MS = 5;

/** Lets the suspects of all of a server's patterns run one at a time. */
class Turns {
  /** While set, no ordinary handler starts. */
  isExclusive = false;
  private turn: Promise<void> = Promise.resolve();

  constructor(private readonly executors: readonly ExecutorControls[]) {}

  take(isAlone: boolean, trial: () => Promise<void>): void {
    this.turn = this.turn.then(async () => {
      this.isExclusive = isAlone;
      if (isAlone) await this.untilQuiet();
      await waitAtMost(PATIENCE_MS, trial(), 'unref');
      this.isExclusive = false;
      if (isAlone) for (const executor of this.executors) executor.startMore();
    });
  }

  private async untilQuiet(): Promise<void> {
    const endsAt = performance.now() + PATIENCE_MS;
    while (
      this.executors.some(({ activeCalls }) => activeCalls > 0) &&
      performance.now() < endsAt
    ) {
      await pause(POLL_MS, undefined, { ref: false });
    }
  }
}

const ofServers = new WeakMap<object, Turns>();

export function turnsOf(executors: readonly ExecutorControls[]): Turns {
  const turns = ofServers.get(executors) ?? new Turns(executors);
  ofServers.set(executors, turns);
  return turns;
}
