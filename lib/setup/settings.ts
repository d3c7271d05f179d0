import * as is from '../core/checks.js';
import { connection } from '../core/connection.js';
import type { CommonSettings, ProducerSettings } from '../core/settings.js';
import type { Place } from '../features/feature.js';
import { FEATURES } from '../features/index.js';

const MIB = 1024 * 1024;

const STRAY_BRACE = 'may hold a brace only as a whole hash tag, such as "{app}:"';
const prefix = is.where<string>(STRAY_BRACE, (value) => {
  return /^[^{]*(\{[^}]+\}|$)/.test(is.parse(is.text, value, 'prefix'));
});

const mode = is.oneOf('streams', 'list', 'pubsub');
const confirm = is.shape({ replicas: is.wholeNumber(0, 1000), fsync: is.flag });

const COMMON = {
  connection,
  credentials: is.func<NonNullable<CommonSettings['credentials']>>(
    'must be a function that gives { username?, password, expiresAt? }',
  ),
  mode,
  fallback: is.listOf(mode),
  prefix,
  serializer: is.withMethod('serialize'),
  deserializer: is.withMethod('deserialize'),
  maxMessageBytes: is.wholeNumber(1, 256 * MIB),
  allowEviction: is.flag,
  startTimeoutMs: is.timerMs(0),
};

const CONSUME = {
  concurrency: is.wholeNumber(1, 100_000),
  timeoutMs: is.timerMs(1),
  stalledAfterMs: is.spanMs(1),
  startFrom: is.oneOf('oldest', 'newest'),
  retention: is.shape({ maxAgeMs: is.spanMs(0), maxLength: is.wholeNumber(0, 1e12) }),
};

/** Features check their own options, so these stay out of the types here. */
function optionsOfFeatures(place: Place): object {
  const options = FEATURES.flatMap(({ option }) => (option?.places.includes(place) ? option : []));
  return Object.fromEntries(options.map(({ name, check }) => [name, check]));
}

const HANDLER = { ...CONSUME, ...optionsOfFeatures('handler') };

const SERVER = {
  ...COMMON,
  ...CONSUME,
  ...optionsOfFeatures('server'),
  group: is.name,
  leaseMs: is.timerMs(100),
  gracePeriod: is.timerMs(0),
  confirm,
  instrumentation: is.withMethod('processing'),
};

const CLIENT = {
  ...COMMON,
  timeoutMs: is.timerMs(1),
  ...optionsOfFeatures('client'),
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

const commonOptions = is.shape(COMMON, [], whereItBelongs);
const serverOptions = is.shape(SERVER, [], whereItBelongs);
const clientOptions = is.shape(CLIENT, [], whereItBelongs);
export const handlerOptions = is.shape(HANDLER, [], whereItBelongs);

export interface ServerSettings extends CommonSettings {
  gracePeriod: number;
  /** For what its handlers send. */
  producing: ProducerSettings;
  /** The options as given, from which each pattern's settings are made. */
  given: is.Infer<typeof serverOptions>;
}

function commonSettings(given: is.Infer<typeof commonOptions>): CommonSettings {
  const modes = [given.mode ?? 'streams', ...(given.fallback ?? [])] as const;
  if (new Set(modes).size < modes.length) {
    throw is.invalid('fallback', 'must name each mode once, and not the one in "mode"');
  }
  return {
    connection: given.connection ?? 'redis://127.0.0.1:6379',
    credentials: given.credentials,
    modes,
    prefix: given.prefix ?? '',
    maxMessageBytes: given.maxMessageBytes ?? 16 * MIB,
    allowEviction: given.allowEviction ?? false,
    startTimeoutMs: given.startTimeoutMs ?? 10_000,
  };
}

function producerSettings(
  given: Pick<is.Infer<typeof clientOptions>, 'timeoutMs' | 'maxBufferBytes' | 'confirm'>,
): ProducerSettings {
  const { replicas = 0, fsync = false } = given.confirm ?? {};
  return {
    timeoutMs: given.timeoutMs ?? 30_000,
    maxBufferBytes: given.maxBufferBytes ?? 64 * MIB,
    confirm: replicas > 0 || fsync ? { replicas, fsync } : undefined,
    extensions: FEATURES.flatMap(
      (feature) => feature.publish?.(Reflect.get(given, feature.option?.name ?? '')) ?? [],
    ),
  };
}

export function adminSettings(options: unknown): CommonSettings {
  return commonSettings(is.parse(commonOptions, options));
}

export function clientSettings(options: unknown): CommonSettings & ProducerSettings {
  const given = is.parse(clientOptions, options);
  return { ...commonSettings(given), ...producerSettings(given) };
}

export function serverSettings(options: unknown): ServerSettings {
  const given = is.parse(serverOptions, options);
  const common = commonSettings(given);
  if (given.group === undefined && common.modes.some((name) => name !== 'pubsub')) {
    throw is.invalid(
      'group',
      "is required: give your service's name. Every group gets every event, and its replicas share the work",
    );
  }
  const producing = producerSettings(given.confirm ? { confirm: given.confirm } : {});
  return { ...common, gracePeriod: given.gracePeriod ?? 10_000, producing, given };
}
