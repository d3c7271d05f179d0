import { hasCode } from '../core/errors.js';
import { ignore } from '../core/timing.js';
import type { Link } from './link.js';

/** Above this share of `maxmemory`, finished history gives way to new messages. */
const SHORT_OF_MEMORY = 0.7;
const SAMPLE_GAP_MS = 900;

export interface MemoryInfo {
  usedBytes: number;
  /** 0 for no limit, or a hidden one. */
  maxBytes: number;
  isLimitHidden: boolean;
  /** Empty if it is hidden. */
  policy: string;
}

/** Uses INFO because managed services hide CONFIG. Gives nothing if INFO is forbidden too. */
export async function readMemory(link: Link): Promise<MemoryInfo | undefined> {
  try {
    const info = await link.use((redis) => redis.info('memory'));
    const field = (name: string): string =>
      new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1] ?? '';
    return {
      usedBytes: Number(field('used_memory')),
      maxBytes: Number(field('maxmemory')),
      isLimitHidden: field('maxmemory') === '',
      policy: field('maxmemory_policy'),
    };
  } catch (error) {
    if (hasCode(error, 'FORBIDDEN') || hasCode(error, 'REDIS')) return undefined;
    throw error;
  }
}

const samples = new WeakMap<Link, { askedAt: number; isShort: boolean }>();

/** Answers from the last sample and takes a new one, so that no caller waits for it. */
export function isShortOfMemory(link: Link): boolean {
  const sample = samples.get(link) ?? { askedAt: -Infinity, isShort: false };
  if (link.isReady && performance.now() - sample.askedAt > SAMPLE_GAP_MS) {
    sample.askedAt = performance.now();
    samples.set(link, sample);
    readMemory(link).then((memory) => {
      sample.isShort = !!memory?.maxBytes && memory.usedBytes > memory.maxBytes * SHORT_OF_MEMORY;
    }, ignore);
  }
  return sample.isShort;
}
