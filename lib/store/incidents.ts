import { quote } from '../core/errors.js';
import type { Log } from '../core/log.js';
import type { Incidents } from './protocol.js';

const BY_LEASE = 'If this process dies, its messages wait for their lease to run out.';

export interface Scene {
  pattern: string;
  group: string;
  /** Whether this consumer had joined before. */
  hasJoined: boolean;
  canSkip: boolean;
}

/** Logs what the scripts have counted, apart from the features' own incidents. */
export function logIncidents(log: Log, incidents: Incidents, scene: Scene): void {
  const { created, inherited, deleted, trimmedEarly, overdrawn } = incidents;
  const pattern = quote(scene.pattern);
  if (created && scene.hasJoined) {
    const line = `Redis had lost a consumer group (first seen on ${pattern}). Lost groups are created again.`;
    log.once('warn', line, 'group created again');
  }
  if (inherited && !scene.hasJoined) {
    const line = `Group ${quote(scene.group)} is new to ${pattern}, and begins with its ${inherited} stored messages.`;
    const fix = scene.canSkip ? ` With "startFrom: 'newest'", a new group skips them.` : '';
    log.sample('log', () => line + fix);
  }
  if (deleted)
    log.write('warn', `${deleted} pending entries of ${pattern} had been deleted; cleared them.`);
  if (trimmedEarly) {
    const line = `Redis is short of memory, so the finished history of ${pattern} goes early.`;
    log.once('warn', `${line} A new group or a seek will not find it.`);
  }
  if (overdrawn) {
    const line = `Redis is full, and ${pattern} takes no new messages until some that it has taken succeed.`;
    log.once('error', `${line} Mend its handlers, discard dead letters, or raise maxmemory.`);
  }
  if (incidents.mayNotCount) log.once('warn', `This Redis user lacks +pubsub. ${BY_LEASE}`);
  if (incidents.isNotCounted) {
    log.once(
      'warn',
      `PUBSUB NUMSUB does not count our subscription, as behind a proxy. ${BY_LEASE}`,
    );
  }
}
