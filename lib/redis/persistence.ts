import type { Log } from '../core/log.js';
import { ignore } from '../core/timing.js';
import type { Link } from './link.js';

const FIX = 'Turn on "appendonly".';

/** Snapshots show only in CONFIG. A named user mostly may not ask, and the refusal would raise an alarm. */
async function takesSnapshots(link: Link): Promise<boolean | undefined> {
  if ((link.redis.options.username || 'default') !== 'default') return undefined;
  const reply = await link.use((redis) => redis.config('GET', 'save')).catch(ignore);
  const [, savePoints] = reply ?? [];
  return savePoints === undefined ? undefined : savePoints !== '';
}

/** Logs one line if a restart of any of these nodes would lose its messages. */
export async function reportPersistence(links: readonly Link[], log: Log): Promise<void> {
  for (const link of links.filter(({ isReady }) => isReady)) {
    const info = await link.use((redis) => redis.info('persistence')).catch(ignore);
    const snapshots = info?.includes('aof_enabled:0') ? await takesSnapshots(link) : true;
    if (snapshots === true) continue;
    const redis = `Redis at ${link.address}`;
    if (snapshots === false) {
      log.write('warn', `${redis} has no persistence, so its restart loses every message. ${FIX}`);
    } else {
      log.write(
        'log',
        `${redis} may have no persistence: a restart loses all since its last snapshot, if any. ${FIX}`,
      );
    }
    return;
  }
}
