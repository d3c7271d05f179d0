// Checks of single ioredis options. Unlike those in checks.ts they never quote the value: a
// password can end up in any of them.
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { invalid, isRecord } from './checks.js';
import type { Check } from './checks.js';
import { MAX_TIMER_MS } from './timing.js';

const HOST_NAME = /^(?!\d+$)[\p{L}\p{N}_.-]+$/u;
const TLS_PROFILES: unknown[] = ['RedisCloudFixed', 'RedisCloudFlexible'];

export function wholeNumber(min: number, max: number): Check<number> {
  return (value, path) => {
    const number = typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value;
    if (typeof number === 'number' && Number.isInteger(number) && number >= min && number <= max) {
      return number;
    }
    const found = value === '' ? ', but it is empty' : Number.isNaN(value) ? ', but it is NaN' : '';
    throw invalid(path, `must be a whole number from ${min} to ${max}${found}`);
  };
}

export const port = wholeNumber(1, 65_535);
export const count = wholeNumber(0, 2 ** 31 - 1);
export const durationMs: Check<number> = (value, path) =>
  value === Infinity ? MAX_TIMER_MS : wholeNumber(0, MAX_TIMER_MS)(value, path);

/** Gives the value that `choices` holds under the text of the one given. */
export function choice<T>(choices: Record<string, T>, expected: string): Check<T> {
  return (value, path) => {
    const isScalar = ['string', 'number', 'boolean'].includes(typeof value);
    const text = String(isScalar ? value : 'other')
      .trim()
      .toLowerCase();
    if (Object.hasOwn(choices, text)) return choices[text] as T;
    throw invalid(path, `must be ${expected}`);
  };
}

const FLAGS = { true: true, false: false, 1: true, 0: false };

export const flag: Check<boolean> = choice(FLAGS, 'true or false');
export const family: Check<number> = choice({ 0: 0, 4: 4, 6: 6, ipv4: 4, ipv6: 6 }, '0, 4 or 6');

/** To ioredis, anything but a number means "off". */
export const keepAlive: Check<number | boolean> = (value, path) => {
  if (value === false || value === 'false') return false;
  return value === true || value === 'true' ? 0 : durationMs(value, path);
};

/** A configuration file makes a number of a password that has only digits. */
export const text: Check<string> = (value, path) => {
  if (typeof value === 'string' || Number.isSafeInteger(value)) return String(value);
  throw invalid(path, 'must be a string');
};

export const secret: Check<string | Buffer> = (value, path) =>
  Buffer.isBuffer(value) ? value : text(value, path);

/** For a value that errors and logs show as the address. */
export const label: Check<string> = (value, path) => {
  const given = text(value, path);
  if (!given.includes('://')) return given;
  throw invalid(path, 'cannot be a URL: give the URL itself as "connection"');
};

export const host: Check<string> = (value, path) => {
  const name = label(value, path)
    .trim()
    .replace(/^\[(.*:.*)\]$/, '$1');
  if (isIP(name) !== 0 || HOST_NAME.test(name)) return name;
  if (name === '') throw invalid(path, 'is empty: give a host name or an IP address');
  throw invalid(path, 'must be a host name or an IP address, with no port, password or quotes');
};

export const code: Check<unknown> = (value, path) => {
  if (typeof value === 'function' || typeof value === 'object') return value;
  throw invalid(path, 'takes a function or an object, so it cannot be given as text');
};

const tlsSwitch = choice({ ...FLAGS, '': false }, "true, false or an object of Node's TLS options");
const TLS_MEMBERS: Record<string, Check<unknown>> = { host, port, rejectUnauthorized: flag };

export const tls: Check<unknown> = (value, path) => {
  if (TLS_PROFILES.includes(value)) return { profile: value };
  if (!isRecord(value)) return tlsSwitch(value, path) ? {} : undefined;
  const options: Record<string, unknown> = {};
  for (const [name, member] of Object.entries(value)) {
    // ioredis lays these over the address, where an undefined host would mean localhost.
    if (member === undefined || member === null) continue;
    options[name] = TLS_MEMBERS[name]?.(member, `${path}.${name}`) ?? member;
  }
  try {
    createSecureContext(options);
  } catch (error) {
    const reason = (error as NodeJS.ErrnoException).code ?? 'no reason given';
    throw invalid(path, `cannot be used (${reason}): check its key, certificate and passphrase`);
  }
  return options;
};
