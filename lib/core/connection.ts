import * as is from './checks.js';
import { quote } from './errors.js';
import type { RedisMqConnection } from './options.js';

export const connection: is.Check<RedisMqConnection> = (value, path) => {
  if (typeof value === 'object' && !Array.isArray(value) && !(value instanceof URL)) {
    const fix = ['url', 'uri', 'nodes'].find((key) => Object.hasOwn(value as object, key));
    if (fix === undefined) return value as object;
    throw is.invalid(`${path}.${fix}`, `is unknown: give the URL or a Cluster as ${quote(path)}`);
  }
  const url = typeof value === 'string' || value instanceof URL ? String(value).trim() : '';
  if (/^rediss?:\/\/[^#]+$/.test(url) && URL.canParse(url)) {
    if (/^\/?\d*$/.test(new URL(url).pathname)) return url;
  }
  // The value is not quoted, since it may hold a password.
  throw is.invalid(
    path,
    'must be a URL such as redis://user:password@host:6379/0 (percent-encode the password), ' +
      'ioredis options, or an ioredis Redis or Cluster',
  );
};
