import {
  CERTIFICATE_REFUSED,
  hasCode,
  messageOf,
  quote,
  RedisMqError,
  Refusal,
} from '../core/errors.js';
import type { RedisMqErrorCode } from '../core/errors.js';

/** Replies that mean "not here" or "not now". In a script's error they stand mid-message. */
const PASSING =
  /\b(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|MASTERDOWN|READONLY|BUSY|UNBLOCKED|NOREPLICAS|MISCONF)\b|max number of clients|cannot be used with replica/;

/** What Redis adds around an error: a script's hash and line, and an unknown command's arguments. */
const NOISE =
  /^ERR Error running script \(call to \w+\): (@?user_script: ?\d+: )*|^ERR (?=[A-Z]{3})| script: (on |\w{40}).*|, with args beginning with.*/gs;

const CAUSES: [RegExp, RedisMqErrorCode, string][] = [
  [
    /WRONGPASS|NOAUTH|invalid password|invalid username-password/,
    'AUTHENTICATION',
    'Redis rejected the user name or password. Check "connection" or "credentials", and percent-encode a password in a URL',
  ],
  [
    /DB index is out of range|SELECT is not allowed/,
    'INVALID_OPTION',
    'Redis has no such database. Check the database number in "connection"',
  ],
  [
    /cluster support disabled/,
    'INVALID_OPTION',
    'Redis is not a Cluster. Give its URL as "connection"',
  ],
  [
    /\bCROSSSLOT\b/,
    'REDIS',
    'Redis keeps these keys in different slots. If its sharding has changed, restart this process; ' +
      'a custom hashing policy has to keep hash tags',
  ],
  [
    /NOPERM|unknown (Redis )?command|ACL failure|The user executing the script/i,
    'FORBIDDEN',
    'Redis lacks or forbids something that the transport needs. Check the ACL against docs/deployment.md',
  ],
  [
    /\bOOM\b/,
    'OUT_OF_MEMORY',
    'Redis is out of memory. Let the consumers catch up, or raise maxmemory',
  ],
  [
    /WRONGTYPE/,
    'CONFLICT',
    'A key holds another type of value. Remove or rename that key, or set a "prefix"',
  ],
];

const FULL = /max number of clients/;

export const isCrossSlot = (error: unknown): boolean =>
  hasCode(error, 'REDIS') && error.message.includes('CROSSSLOT');

/** For a client that was not told of the other nodes, MOVED is final. */
export function refusalOfRedirect(failure: RedisMqError): RedisMqError | undefined {
  const moved = isReplyError(failure.cause) && /\bMOVED \d+ \S*/.exec(failure.cause.message);
  if (!moved) return undefined;
  return new RedisMqError(
    'INVALID_OPTION',
    'Redis is one node of a Cluster. Pass an ioredis Cluster as "connection", or --cluster on ' +
      `the command line. (${moved[0]})`,
  );
}

export const isReplyError = (error: unknown): error is Error =>
  (error as Partial<Error> | undefined)?.name === 'ReplyError';

/** The codes that Node and OpenSSL give when either side does not accept the other's certificate. */
const CERTIFICATE = /CERT|UNABLE_TO_VERIFY|_CA$|INVALID_PURPOSE|HOSTNAME_MISMATCH/;

export const isCertificateError = (error: unknown): boolean =>
  CERTIFICATE.test(String((Object(error) as { code?: unknown }).code));

/** Whether the error may only mean that Redis is not up yet. */
export const isWorthWaiting = (error: unknown): error is RedisMqError =>
  hasCode(error, 'UNAVAILABLE') && !isCertificateError(error.cause);

export const failedCommandOf = (error: unknown): string | undefined =>
  (Object(error) as { command?: { name?: string } }).command?.name;

/** Whatever Redis has against a SELECT for good, the fix is in the connection's database. */
export function translateSelect(error: unknown, address: string): RedisMqError {
  const failure = translate(error, address);
  if (failure.code !== 'FORBIDDEN' && failure.code !== 'REDIS') return failure;
  return new RedisMqError(
    'INVALID_OPTION',
    'Redis refused to select the database in "connection". Allow +select, or use database 0. ' +
      `(${messageOf(error).replace(NOISE, '')})`,
  );
}

/** For an error that a script has caught, and gives as text. */
export function translateReply(text: string, address: string, subject: string): RedisMqError {
  return translate(Object.assign(new Error(text), { name: 'ReplyError' }), address, subject);
}

/** Gives an ioredis error a code and a next step. `subject` is the pattern concerned, if any. */
export function translate(error: unknown, address: string, subject?: string): RedisMqError {
  if (error instanceof RedisMqError) return error;
  // ioredis attaches the command's arguments, which hold payloads and passwords.
  delete (Object(error) as { command?: unknown }).command;
  const said = messageOf(error).replace(NOISE, '');
  const about = subject === undefined ? '' : `Pattern ${quote(subject)}: `;
  const conflict = /CONFLICT <<(.*)>>/s.exec(said)?.[1];
  if (conflict !== undefined) return new RedisMqError('CONFLICT', `${about}${conflict}.`);
  const [, code, advice] = CAUSES.find(([pattern]) => pattern.test(said)) ?? [];
  if (code !== undefined) return new RedisMqError(code, `${about}${advice ?? ''}. (${said})`);
  if (isReplyError(error) && !PASSING.test(said)) {
    return new RedisMqError('REDIS', `${about}Redis answered with an error. (${said})`);
  }
  // Node reports a host with several addresses as an AggregateError, which has only a code.
  const reason = said || ((error as { code?: string }).code ?? 'no reason given');
  const start = `Redis at ${address} is unavailable`;
  if (FULL.test(said)) {
    const fix = 'Raise maxclients, or run fewer processes';
    return new Refusal(`${start}: it takes no more connections. ${fix}. (${reason})`, error);
  }
  if (isCertificateError(error)) {
    return new Refusal(`${start}: ${CERTIFICATE_REFUSED}. (${reason.trim()})`, error);
  }
  // Over TLS, Redis has no way to say that it is full.
  const hint = said.includes('before secure TLS') ? ', or has reached maxclients' : '';
  return new RedisMqError('UNAVAILABLE', `${start}${hint}. (${reason})`, error);
}

/** An ACL has refused a key, rather than a command or a channel. */
export const isKeyForbidden = (error: unknown): boolean =>
  hasCode(error, 'FORBIDDEN') && /\baccess\b.*\bkeys?\b/.test(error.message);
