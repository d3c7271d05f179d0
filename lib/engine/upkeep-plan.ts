import type { QueueSettings } from '../core/options.js';
import type { UpkeepReport, UpkeepRequest } from '../core/queue.js';
import { Alarm } from '../core/timing.js';

const BUSY_MS = 1000;
const CONTESTED_MS = 3000;
const QUIET_TRIM_MS = 300_000;
/** A read that failed here may stay blocked in Redis for a while, and be given messages. */
const LINGERING_READ_MS = 5000;

type Planned = Omit<UpkeepRequest, 'held' | 'isStalled'>;

/** Decides when a consumer's upkeep is due, and what it should do. */
export class UpkeepPlan {
  private isTime = false;
  private hasTraffic = true;
  private wasQuiet = false;
  private trimmedAt = -Infinity;
  private absent: string[] = [];
  /** The times at which to look for strays. */
  private strayChecks: number[] = [];
  private readonly alarm: Alarm;
  private readonly busyMs: number;

  constructor(
    private readonly settings: QueueSettings,
    onDue: () => void,
  ) {
    this.busyMs = Math.min(BUSY_MS, settings.leaseMs / 3);
    this.alarm = new Alarm(() => {
      this.isTime = true;
      onDue();
    });
  }

  /** While this holds no new read may begin, or its messages would be taken for strays. */
  get wantsStrayCheck(): boolean {
    return this.strayChecks.length > 0 && (this.strayChecks[0] as number) <= performance.now();
  }

  isDue(isReading: boolean): boolean {
    return this.isTime || (!isReading && this.wantsStrayCheck);
  }

  noteTraffic(): void {
    if (this.hasTraffic) return;
    this.hasTraffic = true;
    this.alarm.within(this.busyMs);
  }

  /** After a failure, Redis may hold messages under this consumer's name that never arrived. */
  noteFailure(): void {
    const now = performance.now();
    this.strayChecks = [now, now + LINGERING_READ_MS];
    this.isTime = true;
    // What was known of the peers is out of date; any that are still dead will be found again.
    this.absent = [];
  }

  soon(absent: readonly string[] = []): void {
    this.absent.push(...absent);
    this.alarm.within(0);
  }

  begin(isReading: boolean): Planned {
    const trimGapMs = Math.min(this.settings.retention.maxAgeMs, QUIET_TRIM_MS);
    const trim = this.hasTraffic || performance.now() - this.trimmedAt >= trimGapMs;
    const releaseStrays = !isReading && this.wantsStrayCheck;
    this.isTime = false;
    this.alarm.clear();
    return { releaseStrays, absent: [...this.absent], trim, leave: false };
  }

  end(request: Planned, report: UpkeepReport, isHolding: boolean): void {
    if (report.isUnfinished) {
      this.alarm.within(0);
      return;
    }
    const { leaseMs, retention } = this.settings;
    const now = performance.now();
    this.absent.splice(0, request.absent.length);
    if (request.trim) this.trimmedAt = now;
    if (request.releaseStrays) this.strayChecks = this.strayChecks.filter((time) => time > now);
    // With nothing held by anyone, no lease can run out sooner than a whole lease from now. The first
    // such gap is cut at random, so that many patterns do not all come due together.
    const quietMs = leaseMs * (this.wasQuiet ? 1 : 0.1 + 0.9 * Math.random());
    this.wasQuiet = !isHolding;
    this.hasTraffic = isHolding;
    this.alarm.within(
      Math.min(
        isHolding ? this.busyMs : quietMs,
        report.isContested ? Math.min(CONTESTED_MS, leaseMs / 3) : Infinity,
        Math.max(retention.maxAgeMs, BUSY_MS),
        Math.max((this.strayChecks[0] ?? Infinity) - now, this.busyMs),
        report.againInMs ?? Infinity,
      ),
    );
  }

  close(): void {
    this.alarm.clear();
  }
}
