// The promises about time. `runs` are sorted by their start.
import { ACK_WINDOW_MS, type Excuses } from './excuses.js';
import type { Fault, History, Violate } from './history.js';

/** A rate limit is checked over this many of its windows... */
const WINDOWS = 4;
/** ...with room for these more, since a handler starts a while after its message is handed out. */
const SPARE_WINDOWS = 2;

const overlaps = (fault: Fault, from: number, to: number) => fault.start <= to && from <= fault.end;

export function checkDelay(history: History, { faults }: Excuses, violate: Violate): void {
  for (const run of history.runs) {
    const emittedAt = history.emittedAt.get(run.id);
    if (emittedAt === undefined || run.start >= emittedAt + history.lane.delayMs!) continue;
    if (faults.some((fault) => fault.movesTime && overlaps(fault, emittedAt, run.start))) continue;
    violate('ran before it was due', run.id, run);
  }
}

export function checkRate(history: History, { faults }: Excuses, violate: Violate): void {
  const { max, perMs } = history.rateLimit!;
  // A process that was held up starts late what it was handed in good time.
  const runs = history.runs.filter(
    ({ process, start }) =>
      !faults.some((fault) => fault.process === process && overlaps(fault, start - perMs, start)),
  );
  const resets = faults.filter(({ movesTime, forgets }) => movesTime ?? forgets);
  const allowed = max * (WINDOWS + SPARE_WINDOWS);
  for (const [place, last] of runs.slice(allowed).entries()) {
    const first = runs[place]!;
    if (last.start - first.start >= perMs * WINDOWS) continue;
    if (resets.some((fault) => overlaps(fault, first.start - ACK_WINDOW_MS, last.start))) continue;
    violate('exceeded the rate limit', last.id, first, last);
  }
}
