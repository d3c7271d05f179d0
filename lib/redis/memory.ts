import { hasCode } from '../core/errors.js';
import type { Link } from './link.js';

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
