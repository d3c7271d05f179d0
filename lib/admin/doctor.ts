import { hasCode, messageOf, quote } from '../core/errors.js';
import { STALL_FIX } from '../core/stall.js';
import { findObstacle } from '../modes/probe.js';
import { evictable, UNKNOWN_POLICY_FIX } from '../redis/eviction.js';
import { readMemory } from '../redis/memory.js';
import type { MemoryInfo } from '../redis/memory.js';
import type { AdminStore } from '../store/admin-store.js';
import type { StoredModeName } from './survey.js';
import type { RedisMqFinding, RedisMqQueueStats } from '../core/admin-types.js';

/** A backlog this old is no longer a burst. */
const OLD_BACKLOG_MS = 5 * 60_000;
const NEARLY_FULL = 0.9;

type Verdict = Omit<RedisMqFinding, 'check' | 'subject'>;
type Field = (name: string) => string | undefined;

const ok = (message: string): Verdict => ({ level: 'ok', message });
const warning = (message: string, fix: string): Verdict => ({ level: 'warning', message, fix });
const problem = (message: string, fix: string): Verdict => ({ level: 'problem', message, fix });

/** Looks for what would lose messages or stop them. It changes nothing. */
export async function doctor(
  store: AdminStore,
  readStats: () => Promise<RedisMqQueueStats[]>,
  ownMode: StoredModeName,
): Promise<RedisMqFinding[]> {
  const nodes = await store.step(() => Promise.resolve(store.connections.topology.primaries()));
  const ofNodes = await Promise.all(nodes.map((address) => examineNode(store, address)));
  let rows: RedisMqQueueStats[] = [];
  let ofQueues: RedisMqFinding[];
  try {
    rows = await readStats();
    ofQueues = examineQueues(rows);
  } catch (error) {
    const verdict = problem('The queues cannot be read.', messageOf(error));
    ofQueues = [{ check: 'queues', subject: 'all patterns', ...verdict }];
  }
  const modes = new Map(rows.map(({ mode, pattern }) => [mode, pattern]));
  if (modes.size === 0) modes.set(ownMode, 'doctor');
  const ofAcl = await Promise.all([...modes].map((sample) => examineAcl(store, ...sample)));
  return [...ofNodes.flat(), ...ofAcl, ...ofQueues];
}

async function examineNode(store: AdminStore, subject: string): Promise<RedisMqFinding[]> {
  const link = store.connections.links().find(({ address }) => address === subject);
  if (link === undefined) return [];
  try {
    const [info, memory] = await store.step(() =>
      Promise.all([link.use((redis) => redis.info()), readMemory(link)]),
    );
    const field: Field = (name) => new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1];
    const findings: RedisMqFinding[] = [
      { check: 'version', subject, ...judgeVersion(field) },
      { check: 'persistence', subject, ...judgePersistence(field) },
    ];
    findings.push({ check: 'eviction', subject, ...judgeEviction(memory) });
    if (memory) findings.push({ check: 'memory', subject, ...judgeMemory(memory) });
    return findings;
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) {
      return [{ check: 'version', subject, ...problem('It cannot be asked.', messageOf(error)) }];
    }
    const message = 'INFO is forbidden, so version, persistence and memory are unchecked.';
    return [
      { check: 'acl', subject, ...warning(message, 'Add +info to this user.') },
      { check: 'eviction', subject, ...judgeEviction(undefined) },
    ];
  }
}

function judgeVersion(field: Field): Verdict {
  const [redis = '', valkey] = [field('redis_version'), field('valkey_version')];
  const name = valkey === undefined ? `Redis ${redis}` : `Valkey ${valkey}`;
  if (redis.localeCompare('6.2', 'en', { numeric: true }) < 0) {
    return problem(`${name} is too old.`, 'Upgrade to Redis 6.2 or later, or to Valkey.');
  }
  if (field('role') === 'master') return ok(`${name}.`);
  return problem(`${name} is not a primary.`, 'Connect to the primary, or through Sentinel.');
}

function judgePersistence(field: Field): Verdict {
  if ([field('aof_last_write_status'), field('rdb_last_bgsave_status')].includes('err')) {
    return problem(
      'The last write to disk failed, so Redis may refuse new messages.',
      "Look in Redis's log; free disk space or repair the directory's permissions.",
    );
  }
  if (field('aof_enabled') === '1') return ok('The append-only file is on.');
  return warning(
    'The append-only file is off: a restart loses every message since the last snapshot, if any.',
    'Run CONFIG SET appendonly yes, and put "appendonly yes" in redis.conf.',
  );
}

function judgeEviction(memory: MemoryInfo | undefined): Verdict {
  const fix = "Set maxmemory-policy to noeviction, in redis.conf or the host's settings.";
  const policy = `Policy ${memory?.policy ?? ''}`;
  return {
    none: ok('Nothing is evicted.'),
    expiring: warning(`${policy} may evict waiting replies and the receipts of emits.`, fix),
    any: problem(`${policy} may evict whole queues.`, fix),
    unknown: warning('The eviction policy is unknown: INFO does not show it.', UNKNOWN_POLICY_FIX),
  }[evictable(memory)];
}

function judgeMemory({ usedBytes, maxBytes, isLimitHidden }: MemoryInfo): Verdict {
  const mib = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  if (isLimitHidden) return ok(`${mib(usedBytes)} used. Redis does not tell its limit.`);
  if (maxBytes === 0) return ok(`${mib(usedBytes)} used, with no limit.`);
  const used = `${mib(usedBytes)} of ${mib(maxBytes)} used`;
  const fix = 'Raise maxmemory, let consumers catch up, or remove abandoned groups.';
  if (usedBytes >= maxBytes) return problem(`${used}: new messages are refused.`, fix);
  return usedBytes > maxBytes * NEARLY_FULL ? warning(`${used}.`, fix) : ok(`${used}.`);
}

async function examineAcl(
  store: AdminStore,
  mode: StoredModeName,
  pattern: string,
): Promise<RedisMqFinding> {
  const about = { check: 'acl', subject: `mode ${mode}` } as const;
  const fix = 'If your services share this user, give it the rules in docs/deployment.md.';
  const { connections } = store;
  try {
    const obstacle = await store.step(() => findObstacle(connections, mode, pattern, 'consumer'));
    if (obstacle) return { ...about, ...problem(`This user cannot consume: ${obstacle}.`, fix) };
  } catch (error) {
    return { ...about, ...problem(messageOf(error), fix) };
  }
  try {
    const channel = connections.keys.presence('doctor');
    await store.command(connections.keys.queue(pattern), (redis) => redis.publish(channel, ''));
    return { ...about, ...ok("This user passes the consumers' check at start.") };
  } catch (error) {
    if (!hasCode(error, 'FORBIDDEN')) throw error;
    const message = 'This user may not use our channels, so recovery and pauses take longer.';
    return { ...about, ...warning(message, fix) };
  }
}

function examineQueues(rows: RedisMqQueueStats[]): RedisMqFinding[] {
  const findings = rows.flatMap((row) => {
    const subject = quote(row.pattern) + (row.group === null ? '' : ` ${quote(row.group)}`);
    return [judgeFlow(row), judgeDead(row)]
      .filter((verdict) => verdict !== undefined)
      .map((verdict): RedisMqFinding => ({ check: 'queues', subject, ...verdict }));
  });
  if (findings.length > 0) return findings;
  const verdict = ok(rows.length === 0 ? 'There are none under this prefix.' : 'None is stuck.');
  return [{ check: 'queues', subject: 'all patterns', ...verdict }];
}

function judgeFlow(row: RedisMqQueueStats): Verdict | undefined {
  const owed = row.waiting + row.running + row.retrying;
  if (row.paused) return warning(`Paused, with ${owed} unfinished.`, 'Run "redis-mq resume".');
  if (owed === 0) return undefined;
  if (row.group === null) {
    return warning(
      `No group consumes it, and ${owed} wait.`,
      'Start its service, or look for a misspelt pattern or prefix in the producer.',
    );
  }
  if (row.consumers === 0) {
    return problem(
      `No live consumer, with ${owed} unfinished.` +
        (row.blocksRetention ? ' The stream cannot be trimmed past them.' : ''),
      'Start its service. If that is gone for good, run "redis-mq remove-group --force".',
    );
  }
  if (row.stalled)
    return problem(
      'Stalled: its handlers take every slot of a consumer, and none finishes.',
      STALL_FIX,
    );
  const ageMs = row.oldestAgeMs ?? 0;
  if (ageMs < OLD_BACKLOG_MS) return undefined;
  return warning(
    `Its oldest message is ${Math.floor(ageMs / 60_000)} minutes old, with ${owed} unfinished.`,
    row.retrying > 0
      ? "Handlers are failing: the service's log has the error."
      : 'Add replicas or raise "concurrency". If a handler hangs, set "timeoutMs".',
  );
}

function judgeDead({ dead }: RedisMqQueueStats): Verdict | undefined {
  if (dead === 0) return undefined;
  return warning(
    `Dead letters: ${dead}.`,
    'Read them with "redis-mq dead list", then replay or discard them.',
  );
}
