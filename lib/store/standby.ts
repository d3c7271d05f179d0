import type { ExchangeSummary } from './protocol.js';

/** So many members always watch, so that one that is busy or stalled keeps no message waiting. */
const WATCHERS = 3;
/** The others together look about this often, whatever their number. */
const LOOK_GAP_MS = 100;

/**
 * A wait that takes nothing wakes every replica, and all but one then fetch in vain. So one that has lost
 * that race stands by for a while. A replica that finds more than it can take calls it back with a notice.
 */
export class Standby {
  /** The last wait told of messages, and no fetch has followed. */
  isRacing = false;
  private restMs = 0;
  private endRest: (() => void) | undefined;

  /** `standing` is set if the fetch lost its race. */
  noteFetch({ count = 0, standing }: ExchangeSummary): void {
    this.isRacing = false;
    if (count > 0) this.end();
    else if (standing && standing.ahead >= WATCHERS)
      this.restMs = standing.members * LOOK_GAP_MS * (0.5 + Math.random());
  }

  /** Nothing unless it has to stand by. */
  rest(): Promise<void> | undefined {
    const { restMs } = this;
    if (restMs === 0) return undefined;
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.end(), restMs);
      this.endRest = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  end(): void {
    this.endRest?.();
    [this.restMs, this.endRest] = [0, undefined];
  }
}
