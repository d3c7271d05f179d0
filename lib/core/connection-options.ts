import { invalid, isRecord } from './checks.js';
import type { Check } from './checks.js';
import * as is from './connection-values.js';
import { quote } from './errors.js';
import type { RedisMqError } from './errors.js';

/** ioredis options in which each value has the type that ioredis expects. */
export interface NodeOptions {
  [name: string]: unknown;
  host?: string;
  port?: number;
  db?: number;
}

type Checks = Record<string, Check<unknown>>;

const each = (check: Check<unknown>, names: string): Checks =>
  Object.fromEntries(names.split(/\s+/).map((name) => [name, check]));

const withoutEffect = (): undefined => undefined;

const ADDRESS: Checks = { host: is.host, port: is.port, family: is.family };

const sentinels: Check<NodeOptions[]> = (value, path) => {
  if (!Array.isArray(value) || value.length === 0) {
    throw invalid(path, 'must be an array of at least one { host, port }');
  }
  return value.map((sentinel: unknown, index) => {
    const itsPath = `${path}[${index}]`;
    if (!isRecord(sentinel)) throw invalid(itsPath, 'must be an object with host and port');
    refuseUnknown(sentinel, ADDRESS, itsPath);
    return checkKnown(sentinel, ADDRESS, itsPath);
  });
};

/** Every option of ioredis 5.4 to 6.2. */
const OPTIONS: Checks = {
  ...ADDRESS,
  sentinels,
  keepAlive: is.keepAlive,
  // Taken at its word, 0 would drop every connection.
  socketTimeout: (value, path) => is.durationMs(value, path) || undefined,
  protocol: is.wholeNumber(2, 3),
  role: is.choice(
    { master: 'master', slave: 'slave', 'slave-master': 'slave-master' },
    '"master", "slave" or "slave-master"',
  ),
  ...each(is.count, 'db sentinelMaxConnections'),
  ...each(is.label, 'path name'),
  ...each(is.tls, 'tls sentinelTLS'),
  ...each(is.secret, 'password sentinelPassword'),
  ...each(is.text, 'username sentinelUsername keyPrefix connectionName clientInfoTag'),
  ...each(is.durationMs, 'connectTimeout sentinelCommandTimeout'),
  ...each(is.code, 'Connector natMap preferredSlaves scripts'),
  ...each(
    is.flag,
    `noDelay readOnly enableReadyCheck disableClientInfo showFriendlyErrorStack updateSentinels
    enableTLSForSentinelMode`,
  ),
  // The transport sets these itself, or uses nothing that they govern.
  ...each(
    withoutEffect,
    `lazyConnect monitor replyMapping stringNumbers retryStrategy reconnectOnError commandTimeout
    blockingTimeout blockingTimeoutGrace disconnectTimeout maxRetriesPerRequest maxLoadingRetryTime
    enableOfflineQueue offlineQueue commandQueue autoResubscribe autoResendUnfulfilledCommands
    enableAutoPipelining autoPipeliningIgnoredCommands failoverDetector sentinelRetryStrategy
    sentinelReconnectStrategy himportFieldsets maintNotifications maintEndpointType
    maintRelaxedCommandTimeout maintRelaxedSocketTimeout`,
  ),
  // Nest's Redis transport and BullMQ keep these among ioredis's, in objects that apps share.
  ...each(
    withoutEffect,
    'retryAttempts retryDelay wildcards returnBuffers skipVersionCheck skipWaitingForReady',
  ),
};

const CLUSTER_OPTIONS: Checks = {
  db: is.count,
  keyPrefix: is.text,
  slotsRefreshTimeout: is.durationMs,
  ...each(is.flag, 'enableReadyCheck useSRVRecords'),
};

/** Other libraries' names, by the option that they stand for, each with its fix. */
const LOOKALIKES: [names: RegExp, meant: string, fix: string][] = [
  [/^(url|uri|connectionString)$/i, 'host', 'give the URL itself as "connection"'],
  [/^(nodes|rootNodes|cluster)$/, 'host', 'give an ioredis Cluster as "connection"'],
  [/^(connection|redis|options|client)$/, 'host', 'give its value itself as "connection"'],
  [/^socket$/, 'host', 'it belongs to node-redis, and ioredis takes "host", "port" and "tls"'],
  [/host|^(hots|hsot|address|server)$/i, 'host', 'use "host"'],
  [/port$|^prot$/i, 'port', 'use "port"'],
  [/^(database|db)|db$/i, 'db', 'use "db"'],
  [/^(user|username)$/i, 'username', 'use "username"'],
  [/^(pass|auth|auth_pass|password)$/i, 'password', 'use "password"'],
  [/^(ssl|tls)$/i, 'tls', 'use "tls"'],
];

const DEFAULT_ADDRESS: unknown[] = ['localhost', 6379];

const lookalikeOf = (name: string): (typeof LOOKALIKES)[number] | undefined =>
  LOOKALIKES.find(([names]) => names.test(name));

export const isOption = (name: string): boolean => Object.hasOwn(OPTIONS, name);

/** For a name that may be a piece of a password, and so cannot be shown. */
export const strayName = (path: string): RedisMqError =>
  invalid(path, 'has an unknown option: if it is part of a password in a URL, percent-encode that');

function unknownOption(name: string, path: string, checks: Checks): RedisMqError {
  if (!/^[\w.-]+$/.test(name)) return strayName(path);
  const fix =
    checks === OPTIONS
      ? (lookalikeOf(name)?.[2] ?? 'ioredis has no such option, so correct or remove it')
      : `use ${Object.keys(checks).map(quote).join(', ')}`;
  return invalid(`${path}.${name}`, `is unknown: ${fix}`);
}

function refuseUnknown(given: object, checks: Checks, path: string): void {
  const name = Object.keys(given).find((key) => !Object.hasOwn(checks, key));
  if (name !== undefined) throw unknownOption(name, path, checks);
}

/** Reads by name, which also finds what is inherited, such as the getters of a class. */
function checkKnown(given: Record<string, unknown>, checks: Checks, path: string): NodeOptions {
  const checked: NodeOptions = {};
  for (const [name, check] of Object.entries(checks)) {
    const value = given[name];
    // Only for keepAlive does null say more than that the option is unset.
    if (value === null && name === 'keepAlive') checked[name] = false;
    if (value !== undefined && value !== null) checked[name] = check(value, `${path}.${name}`);
  }
  return checked;
}

function checkOptions(given: Record<string, unknown>, path: string): NodeOptions {
  const options = checkKnown(given, OPTIONS, path);
  if (options.sentinels && !options.name) {
    throw invalid(`${path}.name`, 'is required with "sentinels": give the name of the service');
  }
  const hasAddress = (options.host ?? options.sentinels ?? options.Connector) !== undefined;
  if (hasAddress) return options;
  if (options.path === '') throw invalid(`${path}.path`, 'is empty: give the path of a socket');
  if (options.name && !options.path) {
    throw invalid(`${path}.sentinels`, 'is required with "name"');
  }
  return options;
}

/** Checks options that the user wrote for this transport. */
export function nodeOptions(given: Record<string, unknown>, path: string): NodeOptions {
  // A custom connector may have options of its own.
  if (typeof given.Connector === 'function') return templateOptions(given, path);
  refuseUnknown(given, OPTIONS, path);
  return checkOptions(given, path);
}

/**
 * Checks the options of an ioredis instance. It may be of a later version, so an unknown name is
 * refused only where it shows that the instance itself is misdirected.
 */
export function templateOptions(given: Record<string, unknown>, path: string): NodeOptions {
  const isDefault = (name: string): boolean =>
    !given[name] || DEFAULT_ADDRESS.includes(given[name]);
  const others = Object.entries(given).filter(([name]) => !isOption(name));
  for (const [name, value] of others) {
    // ioredis takes the rest of a password with a "?" in it for a query.
    const isRestOfLogin = typeof value === 'string' && /^(?!.*:\/\/).*@/.test(name + value);
    if (isRestOfLogin) throw strayName(path);
    const meant = lookalikeOf(name)?.[1];
    if (meant && value && isDefault(meant)) throw unknownOption(name, path, OPTIONS);
  }
  return { ...Object.fromEntries(others), ...checkOptions(given, path) };
}

/** Checks those of a Cluster's own options that bear on the transport. */
export const clusterOptions = (given: Record<string, unknown>, path: string): NodeOptions =>
  checkKnown(given, CLUSTER_OPTIONS, path);
