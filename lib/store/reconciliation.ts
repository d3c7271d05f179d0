import { hasCode, quote } from '../core/errors.js';
import type { UpkeepSummary } from './protocol.js';
import type { Found, Reconciled } from './reconciler.js';
import type { Store } from './store.js';

const ADRIFT_GAP_MS = 3000;
const ROUTINE_GAP_MS = 300_000;
/** The pause after a scan is at least this many times as long as the scan. */
const REST_FACTOR = 20;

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
    if (isFirstMember && !this.isRunning && (this.isOwed || isDue)) void this.run(isAdrift);
  }

  private async run(isAdrift: boolean | undefined): Promise<void> {
    const { key, groupBase, pattern } = this.queue;
    const startedAt = performance.now();
    [this.isRunning, this.isOwed] = [true, false];
    try {
      await this.store.reconciler.scanFor({ key, groupBase, onFound: (found) => this.mend(found) });
    } catch (error) {
      this.isOwed ||= hasCode(error, 'UNAVAILABLE');
      if (isAdrift && hasCode(error, 'FORBIDDEN')) {
        this.warn(
          `${quote(pattern)} counts messages that no list names. Allow +scan to find them.`,
        );
      }
    }
    this.isRunning = false;
    this.restsUntil = startedAt + (performance.now() - startedAt) * REST_FACTOR;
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
