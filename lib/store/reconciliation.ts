import { hasCode, quote } from '../core/errors.js';
import type { UpkeepSummary } from './protocol.js';
import type { Found, Reconciled } from './reconciler.js';
import type { Store } from './store.js';

export const ADRIFT_GAP_MS = 3000;
const ROUTINE_GAP_MS = 300_000;
/** A larger keyspace is scanned less often. */
const REST_PER_STEP_MS = 100;

export interface ReconciledQueue extends Omit<Reconciled, 'onFound'> {
  pattern: string;
  /** Runs reconcile.lua, and gives its reply. */
  run(found: Found): Promise<unknown>;
  onRequeued(): void;
}

/** Says when one queue is to be reconciled: after each new connection, and now and then while it has lanes. */
export class Reconciliation {
  isOwed = false;
  private isRunning = false;
  private restsUntil = -Infinity;

  constructor(
    private readonly store: Store,
    private readonly queue: ReconciledQueue,
  ) {}

  consider({ isFirstMember, hasRecords, isAdrift }: UpkeepSummary): void {
    const restedMs = performance.now() - this.restsUntil;
    const isDue = hasRecords === true && restedMs >= (isAdrift ? ADRIFT_GAP_MS : ROUTINE_GAP_MS);
    // The first member does it for all, but an idle one may not look for a while.
    const isOurTurn = isFirstMember === true || isAdrift === true;
    if (isOurTurn && !this.isRunning && (this.isOwed || isDue)) void this.run(isAdrift);
  }

  private async run(isAdrift: boolean | undefined): Promise<void> {
    const { key, groupBase, pattern } = this.queue;
    let steps = 0;
    [this.isRunning, this.isOwed] = [true, false];
    try {
      steps = await this.store.reconciler.scanFor({
        key,
        groupBase,
        onFound: (found) => this.mend(found),
      });
    } catch (error) {
      this.isOwed ||= hasCode(error, 'UNAVAILABLE');
      if (isAdrift && hasCode(error, 'FORBIDDEN')) {
        this.warn(
          `${quote(pattern)} counts messages that no list names. Allow +scan to find them.`,
        );
      }
    }
    this.isRunning = false;
    this.restsUntil = performance.now() + steps * REST_PER_STEP_MS;
  }

  private async mend(found: Found): Promise<void> {
    if ((await this.queue.run(found)) === 0) return;
    const pattern = quote(this.queue.pattern);
    this.warn(`Messages of ${pattern} were in no list, as after a crash of Redis; requeued them.`);
    this.queue.onRequeued();
  }

  private warn(line: string): void {
    this.store.connections.reporting.log.once('warn', line);
  }
}
