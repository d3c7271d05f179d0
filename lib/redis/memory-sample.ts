import { ignore } from '../core/timing.js';
import type { Link } from './link.js';
import { readMemory } from './memory.js';

/** Above this share of `maxmemory`, finished history gives way to new messages. */
const SHORT_OF_MEMORY = 0.7;
const SAMPLE_GAP_MS = 900;

export interface MemorySample {
  /** Infinite if there is no limit, or it is hidden. */
  maxBytes: number;
  isShort: boolean;
}

const UNKNOWN: MemorySample = { maxBytes: Infinity, isShort: false };

const samples = new WeakMap<Link, { askedAt: number; last: MemorySample; taking: Promise<void> }>();

/** Takes a new sample unless there is a recent one, and resolves when that is in. */
export function sampleMemory(link: Link): Promise<void> {
  const sample = samples.get(link) ?? {
    askedAt: -Infinity,
    last: UNKNOWN,
    taking: Promise.resolve(),
  };
  if (link.isReady && performance.now() - sample.askedAt > SAMPLE_GAP_MS) {
    sample.askedAt = performance.now();
    samples.set(link, sample);
    sample.taking = readMemory(link).then((memory) => {
      if (!memory?.maxBytes) sample.last = UNKNOWN;
      else
        sample.last = {
          maxBytes: memory.maxBytes,
          isShort: memory.usedBytes > memory.maxBytes * SHORT_OF_MEMORY,
        };
    }, ignore);
  }
  return sample.taking;
}

export const lastMemorySample = (link: Link): MemorySample => samples.get(link)?.last ?? UNKNOWN;
