import { format } from 'node:util';

/** What went wrong, for code that reacts to it. The error's message names the cause and the fix. */
export type RedisMqErrorCode =
  /** An option is unknown or impossible. */
  | 'INVALID_OPTION'
  /** A pattern or payload cannot be sent, or a stored entry cannot be read. */
  | 'INVALID_MESSAGE'
  /** A message is larger than `maxMessageBytes`. */
  | 'MESSAGE_TOO_LARGE'
  /** The mode cannot do what was asked. */
  | 'UNSUPPORTED'
  /** Redis cannot be reached just now. */
  | 'UNAVAILABLE'
  /** Redis rejected the user name or password. */
  | 'AUTHENTICATION'
  /** Redis lacks a command, or the ACL forbids a command, key or channel. */
  | 'FORBIDDEN'
  /** Redis is at `maxmemory`. */
  | 'OUT_OF_MEMORY'
  /** Redis may evict the transport's keys. */
  | 'EVICTION'
  /** A key belongs to something else: another type, mode or group. */
  | 'CONFLICT'
  /** Redis answered with some other error. */
  | 'REDIS'
  /** The deadline passed. For `emit`, the message was never sent and never will be. */
  | 'TIMEOUT'
  /** The message was sent but not confirmed, so it may or may not be stored. */
  | 'UNCONFIRMED'
  /** The client holds too many unconfirmed bytes. */
  | 'BUFFER_FULL'
  /** A Pub/Sub request had no subscriber. */
  | 'NO_SUBSCRIBER'
  /** Another consumer took the message over. */
  | 'LEASE_LOST'
  /** The caller of `send()` unsubscribed. */
  | 'CANCELLED'
  /** Processes kept dying while they ran the message. */
  | 'CRASHED'
  /** The admin was given a pattern or group that Redis does not know. */
  | 'NOT_FOUND'
  /** The client or server is closed. */
  | 'CLOSED';

/** Every error that the transport itself raises. */
export class RedisMqError extends Error {
  override readonly name: string = 'RedisMqError';

  constructor(
    readonly code: RedisMqErrorCode,
    message: string,
    cause?: unknown,
  ) {
    super(message, cause === undefined ? undefined : { cause });
  }
}

/** An outage with a cause that someone may have to remove, unlike a Redis that is just away. */
export class Refusal extends RedisMqError {
  constructor(message: string, cause?: unknown) {
    super('UNAVAILABLE', message, cause);
  }
}

export const isRefusal = (error: RedisMqError): boolean =>
  error instanceof Refusal || error.code !== 'UNAVAILABLE';

export const invalidMessage = (problem: string): RedisMqError =>
  new RedisMqError('INVALID_MESSAGE', problem);

export const connectionClosed = (): RedisMqError =>
  new RedisMqError('CLOSED', 'The connection was closed.');

/** Stands in the message of every error that a TLS certificate causes. */
export const CERTIFICATE_REFUSED = 'a TLS certificate was refused';

export function hasCode(error: unknown, code: RedisMqErrorCode): error is RedisMqError {
  return error instanceof RedisMqError && error.code === code;
}

/** A thrown value, in the form that a dead letter keeps. */
export interface ErrorDetails {
  name: string;
  message: string;
  stack?: string | undefined;
  /** Such as `ECONNREFUSED`. */
  code?: string | number;
  /** The error behind it, without its stack. */
  cause?: ErrorDetails;
  /** An AggregateError's members, without their stacks. */
  errors?: ErrorDetails[];
}

const MAX_DETAIL_LENGTH = 8192;
/** How many causes and members one error keeps, and how much of each one's message. */
const MAX_INNER_ERRORS = 16;
const MAX_INNER_LENGTH = 1024;

function textOf(value: unknown): string {
  try {
    return typeof value === 'object' ? JSON.stringify([value]).slice(1, -1) : format('%s', value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

// Redis's JSON parser rejects a lone surrogate.
const clip = (text: string, length = MAX_DETAIL_LENGTH): string =>
  text.slice(0, length).toWellFormed();

export function messageOf(error: unknown): string {
  const { message } = Object(error) as Record<string, unknown>;
  return clip(typeof message === 'string' ? message : textOf(error));
}

function nameOf(error: unknown): string {
  const { name, stack, constructor } = Object(error) as Record<string, unknown>;
  // A subclass that sets no name of its own inherits "Error"; its class says more.
  const inherits = name === 'Error' && typeof stack === 'string' && constructor !== Object;
  const own = inherits ? (Object(constructor) as Error).name : name;
  return clip(typeof own === 'string' && own !== '' ? own : 'Error', MAX_INNER_LENGTH);
}

/** `seen` ends a cycle, and bounds the whole. */
function withInner(details: ErrorDetails, error: unknown, seen: Set<unknown>): ErrorDetails {
  const { code, cause, errors } = Object(error) as Record<string, unknown>;
  const describeInner = (inner: unknown): ErrorDetails[] => {
    if (inner === undefined || inner === null || seen.has(inner) || seen.size > MAX_INNER_ERRORS)
      return [];
    const message = clip(messageOf(inner), MAX_INNER_LENGTH);
    return [withInner({ name: nameOf(inner), message }, inner, seen.add(inner))];
  };
  if (typeof code === 'string') details.code = clip(code, MAX_INNER_LENGTH);
  if (Number.isFinite(code)) details.code = code as number;
  const [described] = describeInner(cause);
  if (described) details.cause = described;
  const members = Array.isArray(errors) ? errors.flatMap(describeInner) : [];
  if (members.length > 0) details.errors = members;
  return details;
}

export function describeError(error: unknown): ErrorDetails {
  const { stack } = Object(error) as Record<string, unknown>;
  const details = {
    name: nameOf(error),
    message: messageOf(error),
    stack: typeof stack === 'string' ? clip(stack) : undefined,
  };
  return withInner(details, error, new Set([error]));
}

/** A line for the error, and then one for each of its causes and members. */
export function errorLines({ name, message, code, cause, errors = [] }: ErrorDetails): string[] {
  const suffix = code === undefined || message.includes(String(code)) ? '' : ` (${code})`;
  const inner = cause ? [cause, ...errors] : errors;
  return [`${name}: ${message}${suffix}`, ...inner.flatMap(errorLines)];
}

/** Quotes users' text for a message, so that line breaks and escape codes stay visible. */
export const quote = (text: string): string => JSON.stringify(text);
