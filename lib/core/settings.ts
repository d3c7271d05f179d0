import * as is from './checks.js';
import { connection } from './connection.js';
import { messageOf, quote, RedisMqError } from './errors.js';
import type {
  CommonSettings,
  Feature,
  ProducerSettings,
  QueueSettings,
  RetryRule,
} from './options.js';
import { MAX_TIMER_MS } from './timing.js';

const MIB = 1024 * 1024;
const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

/** Times are added to the epoch inside Redis, where a number keeps only 14 digits. */
export const MAX_SPAN_MS = 100 * 365 * DAY_MS;

export const PRODUCER_DEFAULTS: ProducerSettings = {
  timeoutMs: 30_000,
  dedupeWindowMs: HOUR_MS,
  maxBufferBytes: 64 * MIB,
  confirm: undefined,
};

const prefix: is.Check<string> = (value, path) => {
  const text = is.text(value, path);
  if (!text.includes('{') || /^[^{]*\{[^}]+\}/.test(text)) return text;
  throw is.invalid(path, 'may hold a brace only as a whole hash tag, such as "{app}:"');
};

const mode = is.oneOf('streams', 'list', 'pubsub');
const timerMs = is.wholeNumber(1, MAX_TIMER_MS);
const spanMs = (min: number): is.Check<number> => is.wholeNumber(min, MAX_SPAN_MS);

const retryRule: is.Check<RetryRule> = (value, path) => {
  if (typeof value === 'function') return value as RetryRule;
  throw is.invalid(path, 'must be a function that takes the error and returns true or false');
};
const confirm = is.shape({ replicas: is.wholeNumber(0, 1000), fsync: is.flag });

const COMMON = {
  connection,
  mode,
  fallback: is.listOf(mode),
  prefix,
  serializer: is.withMethod('serialize'),
  deserializer: is.withMethod('deserialize'),
  maxMessageBytes: is.wholeNumber(1, 256 * MIB),
  allowEviction: is.flag,
  startTimeoutMs: is.wholeNumber(0, MAX_TIMER_MS),
};

const CONSUME = {
  concurrency: is.wholeNumber(1, 100_000),
  retry: is.shape({
    attempts: is.wholeNumber(1, 1e9),
    initialMs: spanMs(0),
    maxMs: spanMs(0),
    when: retryRule,
  }),
  timeoutMs: timerMs,
  stalledAfterMs: spanMs(1),
  startFrom: is.oneOf('oldest', 'newest'),
  retention: is.shape({ maxAgeMs: spanMs(0), maxLength: is.wholeNumber(0, 1e12) }),
};

const HANDLER = {
  ...CONSUME,
  ordered: is.flagOr(is.fullShape({ by: is.name })),
  idempotent: is.flagOr(is.shape({ by: is.name, windowMs: spanMs(1) })),
  rateLimit: is.fullShape({ max: is.wholeNumber(1, 1e9), perMs: spanMs(1) }),
  batch: is.fullShape({ size: is.wholeNumber(1, 10_000), waitMs: is.wholeNumber(0, MAX_TIMER_MS) }),
};

const SERVER = {
  ...COMMON,
  ...CONSUME,
  group: is.name,
  leaseMs: is.wholeNumber(100, MAX_TIMER_MS),
  gracePeriod: is.wholeNumber(0, MAX_TIMER_MS),
  confirm,
  instrumentation: is.withMethod('processing'),
};

const CLIENT = {
  ...COMMON,
  timeoutMs: timerMs,
  dedupeWindowMs: spanMs(1),
  maxBufferBytes: is.wholeNumber(1),
  confirm,
  instrumentation: is.withMethod('sending'),
};

const CONNECTION_NAMES = /^(host|port|url|path|username|password|db|tls|family|sentinels|name)$/;

function whereItBelongs(name: string): string | undefined {
  if (CONNECTION_NAMES.test(name)) return 'put it under `connection`';
  if (name in SERVER) return "put it in RedisMqServer's options";
  if (name in HANDLER) return "put it in the extras of the handler's decorator";
  if (name in CLIENT) return "put it in RedisMqClient's options";
  return undefined;
}

const checkCommon = is.shape(COMMON, whereItBelongs);
const checkServer = is.shape(SERVER, whereItBelongs);
const checkClient = is.shape(CLIENT, whereItBelongs);
const checkHandler = is.shape(HANDLER, whereItBelongs);

export interface ServerSettings extends CommonSettings {
  gracePeriod: number;
  forwarding: ProducerSettings;
  /** The options as given, from which each pattern's settings are made. */
  given: ReturnType<typeof checkServer>;
}

function commonSettings(given: ReturnType<typeof checkCommon>): CommonSettings {
  const modes = [given.mode ?? 'streams', ...(given.fallback ?? [])] as const;
  if (new Set(modes).size < modes.length) {
    throw is.invalid('fallback', 'must name each mode once, and not the one in "mode"');
  }
  return {
    connection: given.connection ?? 'redis://127.0.0.1:6379',
    modes,
    prefix: given.prefix ?? '',
    maxMessageBytes: given.maxMessageBytes ?? 16 * MIB,
    allowEviction: given.allowEviction ?? false,
    startTimeoutMs: given.startTimeoutMs ?? 10_000,
  };
}

function confirmSettings(
  given: ReturnType<typeof confirm> | undefined,
): ProducerSettings['confirm'] {
  const { replicas = 0, fsync = false } = given ?? {};
  return replicas > 0 || fsync ? { replicas, fsync } : undefined;
}

export function adminSettings(options: unknown): CommonSettings {
  return commonSettings(checkCommon(options, ''));
}

export function clientSettings(options: unknown): CommonSettings & ProducerSettings {
  const given = checkClient(options, '');
  return {
    ...commonSettings(given),
    timeoutMs: given.timeoutMs ?? PRODUCER_DEFAULTS.timeoutMs,
    dedupeWindowMs: given.dedupeWindowMs ?? PRODUCER_DEFAULTS.dedupeWindowMs,
    maxBufferBytes: given.maxBufferBytes ?? PRODUCER_DEFAULTS.maxBufferBytes,
    confirm: confirmSettings(given.confirm),
  };
}

export function serverSettings(options: unknown): ServerSettings {
  const given = checkServer(options, '');
  const common = commonSettings(given);
  if (given.group === undefined && common.modes.some((name) => name !== 'pubsub')) {
    throw is.invalid(
      'group',
      "is required: give your service's name. Every group gets every event, and its replicas share the work",
    );
  }
  const forwarding = { ...PRODUCER_DEFAULTS, confirm: confirmSettings(given.confirm) };
  return { ...common, gracePeriod: given.gracePeriod ?? 10_000, forwarding, given };
}

type Route = Pick<QueueSettings, 'pattern' | 'isGlob' | 'answersRequests' | 'hasSiblings'>;

/** Joins the server's options with the extras of a pattern's handlers. */
export function queueSettings(
  server: ServerSettings,
  route: Route,
  extras: readonly unknown[],
): QueueSettings {
  try {
    return joinOptions(server, route, mergeExtras(extras));
  } catch (error) {
    throw new RedisMqError(
      'INVALID_OPTION',
      `Handler of ${quote(route.pattern)}: ${messageOf(error)}`,
    );
  }
}

type HandlerOptions = ReturnType<typeof checkHandler>;

function mergeExtras(extras: readonly unknown[]): HandlerOptions {
  const merged: Record<string, unknown> = {};
  const all = extras.map((given) => checkHandler(given, ''));
  for (const [name, value] of all.flatMap((options) => Object.entries(options))) {
    if (name in merged && JSON.stringify(merged[name]) !== JSON.stringify(value)) {
      throw is.invalid(name, "differs between the pattern's handlers, which share one queue");
    }
    merged[name] = value;
  }
  if ('batch' in merged && all.some((options) => options.batch === undefined)) {
    throw is.invalid('batch', "must be set on all of the pattern's handlers, or on none");
  }
  return merged;
}

function joinOptions(
  { given: server, maxMessageBytes, forwarding }: ServerSettings,
  route: Route,
  handler: HandlerOptions,
): QueueSettings {
  const given = { ...server, ...handler };
  const retry = { ...server.retry, ...handler.retry };
  const initialMs = retry.initialMs ?? Math.min(1000, retry.maxMs ?? Infinity);
  const maxMs = retry.maxMs ?? Math.max(300_000, initialMs);
  if (maxMs < initialMs) throw is.invalid('retry.maxMs', 'must be at least "retry.initialMs"');
  if (given.batch && given.rateLimit) {
    throw is.invalid('batch', 'cannot be combined with "rateLimit", which counts single starts');
  }
  if (given.deserializer && (given.ordered?.by ?? given.idempotent?.by) !== undefined) {
    throw is.invalid(
      given.ordered?.by === undefined ? 'idempotent.by' : 'ordered.by',
      'is read inside Redis, where the custom deserializer cannot run: use setKey() or setId()',
    );
  }
  const asked: [Feature, unknown][] = [
    ['retry', given.retry],
    ['leaseMs', given.leaseMs],
    ['retention', given.retention],
    ["startFrom: 'newest'", given.startFrom === 'newest'],
    ["startFrom: 'oldest'", given.startFrom === 'oldest'],
    ['ordered.by', given.ordered?.by],
    ['idempotent', given.idempotent],
    ['rateLimit', given.rateLimit],
    ['batch', given.batch],
    ['confirm', forwarding.confirm],
    ['a glob pattern', route.isGlob],
  ];
  return {
    ...route,
    group: given.group ?? '',
    leaseMs: given.leaseMs ?? 30_000,
    maxMessageBytes,
    concurrency: given.concurrency ?? 32,
    retry: { attempts: retry.attempts ?? 10, initialMs, maxMs },
    timeoutMs: given.timeoutMs,
    stalledAfterMs: given.stalledAfterMs ?? 300_000,
    startFrom: given.startFrom ?? 'oldest',
    retention: {
      maxAgeMs: DAY_MS,
      maxLength: 100_000,
      ...server.retention,
      ...handler.retention,
      isRequested: given.retention !== undefined,
    },
    ordered: given.ordered,
    idempotent: given.idempotent && { windowMs: DAY_MS, ...given.idempotent },
    rateLimit: given.rateLimit,
    batch: given.batch,
    features: asked.filter(([, value]) => Boolean(value)).map(([feature]) => feature),
  };
}
