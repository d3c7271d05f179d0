import type { Fetched, FetchLimits } from '../core/queue.js';
import type { QueueSettings } from '../core/settings.js';

/** Two reads' worth, so that one can run while the next is on the wire. */
export const MAX_PREFETCH = 2000;
export const MAX_PREFETCH_BYTES = 8 * 1024 * 1024;
/** More busy patterns than this divide those limits among them, down to a floor. */
const SHARED_BY = 2;
const MIN_SHARE = 1 / 32;
/** What one script can read without holding Redis for more than a few milliseconds. */
const MAX_READ = 1000;
const MAX_READ_BYTES = 1024 * 1024;

/** What a queue's consumer has in hand. */
export interface Load {
  /** Leaves out the jobs that are set aside. */
  readonly active: number;
  /** How many of those could run side by side. */
  readonly independent: number;
  readonly untakenBytes: number;
}

/** What bounds a fetch besides the settings and the load. */
export interface Bounds {
  /** What the handlers' pace lets one slot hold ready. */
  callsPerSlot: number;
  busyPatterns: number;
  /** Finished messages that Redis still counts as held. */
  unsettled: number;
  /** What this Redis allows. */
  maxPending: number;
  maxBytes: number;
}

/** What to ask Redis for, if anything. */
export function fetchLimits(
  settings: QueueSettings,
  load: Load,
  bounds: Bounds,
  incoming?: Fetched,
): FetchLimits | undefined {
  const { concurrency, itemsPerCall, prefetches } = settings;
  const size = itemsPerCall ?? 1;
  const share = Math.max(Math.min(SHARED_BY / bounds.busyPatterns, 1), MIN_SHARE);
  const perSlot = prefetches ? bounds.callsPerSlot * size : 0;
  const slots = concurrency * size;
  const prefetch = Math.min(concurrency * perSlot, Math.ceil(MAX_PREFETCH * share));
  // One key's long run must not leave the other slots idle.
  const wanted = Math.max(slots + prefetch - load.active, slots - load.independent);
  const maxPending = Math.min(
    slots > settings.maxPending ? Infinity : settings.maxPending,
    bounds.maxPending,
  );
  const allowed = Math.min(wanted, maxPending - load.active - bounds.unsettled);
  const messages = Math.min(allowed - (incoming?.count ?? 0), MAX_READ, Math.ceil(maxPending / 2));
  // An array has to fill up, however many patterns are busy.
  const maxBytes = itemsPerCall
    ? MAX_PREFETCH_BYTES
    : Math.ceil(Math.min(MAX_PREFETCH_BYTES * share, bounds.maxBytes));
  const bytes = maxBytes - load.untakenBytes - (incoming?.bytes ?? 0);
  if (messages <= 0 || bytes <= 0) return undefined;
  const runLength = Math.min(Math.max(perSlot, size), MAX_READ);
  return { messages, bytes: Math.min(bytes, MAX_READ_BYTES), runLength };
}
