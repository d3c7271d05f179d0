import { invalid } from './checks.js';
import { isOption, nodeOptions, strayName } from './connection-options.js';
import type { NodeOptions } from './connection-options.js';
import { quote } from './errors.js';

// Not Node's URL, which drops an empty port and resolves "/1/.." to database 0.
const PARTS =
  /^(?<scheme>rediss?):\/\/(?:(?<login>[^/?#]*)@)?(?<address>[^/?#]*)(?<rest>(?<db>[^?]*)(?:\?(?<query>.*))?)$/i;
const ADDRESS = /^(?<host>\[[^\]]*\]|[^:]*)(?::(?<port>[^:]*))?$/;

export const NOT_A_CONNECTION =
  'must be a URL such as redis://user:password@host:6379/0, ioredis options, ' +
  'or an ioredis Redis or Cluster';

type Texts = Record<string, string | undefined>;

/** The options that a URL spells. No error quotes it, since it may hold a password. */
export function urlOptions(text: string, path: string): NodeOptions {
  const url = text.trim();
  if (/^["'`]/.test(url)) throw invalid(path, 'is wrapped in quotes: remove them');
  if (/\p{Cc}/u.test(url)) throw invalid(path, 'holds a line break or another control character');
  const parts: Texts | undefined = PARTS.exec(url)?.groups;
  if (parts === undefined) throw invalid(path, NOT_A_CONNECTION);
  const { scheme = '', login, address = '', rest = '', db = '', query = '' } = parts;
  if (/[@#]/.test(rest)) {
    throw invalid(
      path,
      'has a "#", or an "@" after a "/" or "?": percent-encode the password, as encodeURIComponent() does',
    );
  }
  if (!/^\/?\d*$/.test(db)) throw invalid(path, 'must have a database number as its whole path');

  const given: Texts = {
    ...loginOf(login, path),
    ...addressOf(address, path),
    db: db.slice(1) || undefined,
  };
  addQuery(given, new URLSearchParams(query), path);
  if (!given.host && !given.path) throw invalid(path, 'is a URL with no host');
  const options = nodeOptions(given, path);
  const isSecure = scheme.toLowerCase() === 'rediss';
  if (given.tls === '' || (isSecure && given.tls !== undefined && !options.tls)) {
    throw invalid(`${path}.tls`, 'is empty or contradicts the scheme: use rediss: or redis: alone');
  }
  return isSecure ? { tls: {}, ...options } : options;
}

function decode(text: string, path: string): string | undefined {
  try {
    return decodeURIComponent(text) || undefined;
  } catch {
    throw invalid(path, 'has a "%" that starts no escape: percent-encode it, as %25');
  }
}

function loginOf(login: string | undefined, path: string): Texts {
  const [username = '', ...password] = login?.split(':') ?? [];
  const decoded = { username: decode(username, path), password: decode(password.join(':'), path) };
  // A user who needs no password must still send one.
  return decoded.username ? { ...decoded, password: decoded.password ?? '' } : decoded;
}

function addressOf(address: string, path: string): Texts {
  if (address.includes(',')) {
    throw invalid(path, 'names several hosts: use "sentinels", or an ioredis Cluster');
  }
  const parts: Texts | undefined = ADDRESS.exec(address)?.groups;
  if (parts === undefined) {
    throw invalid(path, 'must have one host and port, with an IPv6 address in brackets');
  }
  return { host: decode(parts.host ?? '', path), port: parts.port };
}

function addQuery(given: Texts, query: URLSearchParams, path: string): void {
  let isAfterPassword = false;
  for (const [name, value] of query) {
    if (!isOption(name) && (isAfterPassword || name in Object.prototype)) throw strayName(path);
    isAfterPassword ||= /pass/i.test(name);
    if (isOption(name) && given[name] && given[name] !== value) {
      throw invalid(path, `gives ${quote(name)} twice, with different values: remove one`);
    }
    given[name] = value;
  }
}
