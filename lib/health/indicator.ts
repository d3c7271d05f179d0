import type { RedisMqAdmin } from '../nest/admin.js';
import type { RedisMqQueueStats } from '../core/admin-types.js';
import * as is from '../core/checks.js';
import { messageOf, quote, RedisMqError } from '../core/errors.js';
import type { RedisMqStatus } from '../core/events.js';
import type { Numeric } from '../core/options.js';
import { describeStall } from '../core/stall.js';
import { MAX_TIMER_MS, withTimeout } from '../core/timing.js';
import type { RedisMqServer, RedisMqServerState } from '../nest/server.js';

/** Kubernetes gives a probe one second unless told otherwise. */
const DEFAULT_TIMEOUT_MS = 900;

/** Limits on the server's own queues. They need an admin, and cost one `stats()` for each check. */
export interface RedisMqHealthOptions {
  /**
   * Down when a message has been owed for longer than this, unless its queue is paused.
   * @defaultValue no limit
   */
  maxBacklogAgeMs?: Numeric | undefined;
  /**
   * Down when one queue has more dead letters than this.
   * @defaultValue no limit
   */
  maxDeadLetters?: Numeric | undefined;
  /**
   * Down when Redis takes longer than this to give the figures for the limits.
   * @defaultValue 900
   */
  timeoutMs?: Numeric | undefined;
}

/** What Terminus shows under the indicator's key. */
export interface RedisMqHealth {
  status: 'up' | 'down';
  connection: RedisMqStatus;
  /** How many patterns the server consumes. */
  queues: number;
  /** Why it is down. */
  message?: string;
}

const OPTIONS = is.shape({
  maxBacklogAgeMs: is.wholeNumber(0),
  maxDeadLetters: is.wholeNumber(0),
  timeoutMs: is.wholeNumber(1, MAX_TIMER_MS),
});

type Limits = is.Infer<typeof OPTIONS>;
type Stats = RedisMqQueueStats[];

/** A Terminus health indicator for a server's connection, its read loops and its backlog. */
export class RedisMqHealthIndicator {
  constructor(
    private readonly server: RedisMqServer,
    private readonly admin?: RedisMqAdmin,
  ) {
    is.parse(is.withMethod('getState'), Object(server), 'server');
  }

  /** For `HealthCheckService.check`. It rejects only if the options are wrong. */
  async isHealthy<Key extends string>(
    key: Key,
    options: RedisMqHealthOptions = {},
  ): Promise<Record<Key, RedisMqHealth>> {
    const limits = is.parse(OPTIONS, options);
    const admin = this.adminFor(limits);
    const state = this.server.getState();
    const problems = readProblems(state);
    if (admin && state.status === 'connected') {
      try {
        const stats = await statsWithin(admin, limits.timeoutMs ?? DEFAULT_TIMEOUT_MS);
        problems.push(...limitProblems(state, stats, limits));
      } catch (error) {
        problems.push(`The limits cannot be checked. ${messageOf(error)}`);
      }
    }
    const health: RedisMqHealth = {
      status: problems.length === 0 ? 'up' : 'down',
      connection: state.status,
      queues: state.queues.length,
      ...(problems.length > 0 && { message: problems.join(' ') }),
    };
    return { [key]: health } as Record<Key, RedisMqHealth>;
  }

  private adminFor({ maxBacklogAgeMs, maxDeadLetters }: Limits): RedisMqAdmin | undefined {
    if ((maxBacklogAgeMs ?? maxDeadLetters) === undefined) return undefined;
    if (this.admin) return this.admin;
    throw is.invalid(
      maxBacklogAgeMs === undefined ? 'maxDeadLetters' : 'maxBacklogAgeMs',
      'needs an admin: use new RedisMqHealthIndicator(server, admin)',
    );
  }
}

function readProblems({ status, error: cause, queues }: RedisMqServerState): string[] {
  if (status === 'reconnecting') return ['The connection to Redis is lost.'].concat(cause ?? []);
  if (status === 'disconnected') return ['The server is not listening.'];
  return queues.flatMap(({ pattern, error, stalledForMs }) => {
    if (error !== undefined) return `${quote(pattern)} cannot be read. ${error}`;
    return stalledForMs === undefined ? [] : describeStall(pattern, stalledForMs);
  });
}

function statsWithin(admin: RedisMqAdmin, timeoutMs: number): Promise<Stats> {
  return withTimeout(timeoutMs, admin.stats(), () => {
    throw new RedisMqError('TIMEOUT', `Redis did not answer within ${timeoutMs} ms.`);
  });
}

function limitProblems({ queues }: RedisMqServerState, stats: Stats, limits: Limits): string[] {
  const { maxBacklogAgeMs = Infinity, maxDeadLetters = Infinity } = limits;
  return queues.flatMap(({ pattern, group }) => {
    const name = quote(pattern);
    const queue = stats.find((row) => row.pattern === pattern && row.group === group);
    if (!queue) {
      return `The admin does not see ${name}. Give it the server's "connection" and "prefix"; Pub/Sub has no backlog to limit.`;
    }
    const problems = [];
    const ageMs = queue.paused ? 0 : (queue.oldestAgeMs ?? 0);
    if (ageMs > maxBacklogAgeMs) {
      problems.push(
        `The oldest message of ${name} is ${ageMs} ms old; the limit is ${maxBacklogAgeMs}.`,
      );
    }
    if (queue.dead > maxDeadLetters) {
      problems.push(`${name} has ${queue.dead} dead letters; the limit is ${maxDeadLetters}.`);
    }
    return problems;
  });
}
