import type { Holdings, Queue, UpkeepReport } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';
import { Alarm } from '../core/timing.js';
import type { Cohort } from './cohorts.js';

const BUSY_MS = 1000;
const CONTESTED_MS = 3000;
const QUIET_TRIM_MS = 300_000;
/** A read that failed here may stay blocked in Redis, and be given messages: for long, if it was idle. */
const ORPHAN_CHECKS_MS = [0, 5000, 15_000, 31_000];

export interface UpkeepOccasion {
  held: Holdings;
  isStalled: boolean;
  releaseOrphans: boolean;
  /** Asked when the answer is in. */
  isHolding(): boolean;
}

/** Renews a consumer's leases in good time, and has the queue's other upkeep done along with that. */
export class LeaseKeeper {
  isDue = false;
  /** Past this time another consumer may have the held jobs. */
  private endsAt = 0;
  private hasTraffic = true;
  /** The upkeep that is due has no other reason than that a lease has passed. */
  private isRoutine = false;
  private trimmedAt = -Infinity;
  private absent: string[] = [];
  /** The times at which to look for orphans: messages that reached our name in Redis, but not us. */
  private orphanChecks: number[] = [];
  private isClosed = false;
  private readonly alarm: Alarm;
  private readonly busyMs: number;

  constructor(
    private readonly settings: QueueSettings,
    private readonly cohort: Cohort,
    private readonly onDue: () => void,
  ) {
    this.busyMs = Math.min(BUSY_MS, settings.leaseMs / 3);
    this.alarm = new Alarm(() => {
      this.isDue = true;
      onDue();
    });
  }

  private readonly onCohortDue = (): void => {
    this.isRoutine = !this.isDue;
    this.isDue = true;
    this.onDue();
  };

  get wantsOrphanCheck(): boolean {
    return this.orphanChecks.length > 0 && (this.orphanChecks[0] as number) <= performance.now();
  }

  isValidAt(now: number): boolean {
    return now <= this.endsAt;
  }

  /** A lease begins with the read that brings the first messages. */
  noteDelivery(askedAt: number, wasEmpty: boolean): void {
    if (wasEmpty) this.endsAt = askedAt + this.settings.leaseMs;
    if (this.hasTraffic) return;
    this.hasTraffic = true;
    this.alarm.within(this.busyMs);
  }

  /** Cut off from Redis, this process may be taken for dead: nothing starts until a renewal says not. */
  noteFailure(): void {
    this.endsAt = 0;
    this.checkForOrphans();
  }

  checkForOrphans(): void {
    const now = performance.now();
    this.orphanChecks = ORPHAN_CHECKS_MS.map((afterMs) => now + afterMs);
    this.isDue = true;
    // What was known of the peers is out of date; any that are still dead will be found again.
    this.absent = [];
  }

  soon(absent: readonly string[] = []): void {
    if (this.isClosed) return;
    this.absent.push(...absent);
    this.alarm.within(0);
  }

  /** `onReport` gets the report in the same turn in which the leases count as renewed. */
  async upkeep(
    queue: Queue,
    occasion: UpkeepOccasion,
    onReport: (report: UpkeepReport) => void,
  ): Promise<void> {
    const { held, isStalled, releaseOrphans } = occasion;
    const askedAt = performance.now();
    const trimGapMs = Math.min(this.settings.retention.maxAgeMs, QUIET_TRIM_MS);
    const trim = this.hasTraffic || askedAt - this.trimmedAt >= trimGapMs;
    const absent = [...this.absent];
    const isRoutine = this.isRoutine && !this.hasTraffic && !releaseOrphans;
    this.isDue = this.isRoutine = false;
    this.alarm.clear();
    this.cohort.leave(this.onCohortDue);
    const report = await queue.upkeep({
      held,
      isStalled,
      releaseOrphans,
      absent,
      trim,
      isRoutine,
      leave: false,
    });
    if (this.isClosed) return;
    this.endsAt = askedAt + this.settings.leaseMs;
    if (report.isUnfinished) {
      this.alarm.within(0);
    } else {
      const now = performance.now();
      if (!report.isConfirming) this.absent.splice(0, absent.length);
      if (trim) this.trimmedAt = now;
      if (releaseOrphans) this.orphanChecks = this.orphanChecks.filter((time) => time > now);
      this.planNext(report, occasion.isHolding());
    }
    onReport(report);
  }

  /** Hands back all that Redis has under this consumer's name, and leaves the group. */
  async leave(queue: Queue): Promise<void> {
    const held = { refs: [], lanes: [], extras: {} };
    const request = {
      held,
      releaseOrphans: true,
      absent: [],
      trim: true,
      isStalled: false,
      isRoutine: false,
      leave: true,
    };
    while ((await queue.upkeep(request)).isUnfinished);
  }

  close(): void {
    this.isClosed = true;
    this.alarm.clear();
    this.cohort.leave(this.onCohortDue);
  }

  private planNext(report: UpkeepReport, isHolding: boolean): void {
    const { leaseMs, retention } = this.settings;
    // With nothing held by anyone, no lease can run out sooner than a whole lease from now.
    if (!isHolding) this.cohort.join(this.onCohortDue);
    this.hasTraffic = isHolding;
    this.alarm.within(
      Math.min(
        isHolding ? this.busyMs : Infinity,
        report.isContested ? Math.min(CONTESTED_MS, leaseMs / 3) : Infinity,
        Math.max(retention.maxAgeMs, BUSY_MS),
        Math.max((this.orphanChecks[0] ?? Infinity) - performance.now(), this.busyMs),
        report.againInMs,
      ),
    );
  }
}
