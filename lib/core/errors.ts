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

export const invalidMessage = (problem: string): RedisMqError =>
  new RedisMqError('INVALID_MESSAGE', problem);

export const connectionClosed = (): RedisMqError =>
  new RedisMqError('CLOSED', 'The connection was closed.');

export function hasCode(error: unknown, code: RedisMqErrorCode): error is RedisMqError {
  return error instanceof RedisMqError && error.code === code;
}

/** A thrown value, in the form that a dead letter keeps. */
export interface ErrorDetails {
  name: string;
  message: string;
  stack?: string | undefined;
}

const MAX_DETAIL_LENGTH = 8192;

function textOf(value: unknown): string {
  try {
    return typeof value === 'object' ? JSON.stringify([value]).slice(1, -1) : format('%s', value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

// Redis's JSON parser rejects a lone surrogate.
const clip = (text: string): string => text.slice(0, MAX_DETAIL_LENGTH).toWellFormed();

export function describeError(error: unknown): ErrorDetails {
  const { name, message, stack, constructor } = Object(error) as Record<string, unknown>;
  const isError = typeof stack === 'string';
  // A subclass that sets no name of its own inherits "Error"; its class says more.
  const className = isError && name === 'Error' ? (Object(constructor) as Error).name : name;
  return {
    name: clip(typeof className === 'string' && className !== '' ? className : 'Error'),
    message: clip(typeof message === 'string' ? message : textOf(error)),
    stack: isError ? clip(stack) : undefined,
  };
}

export const messageOf = (error: unknown): string => describeError(error).message;

/** Quotes users' text for a message, so that line breaks and escape codes stay visible. */
export const quote = (text: string): string => JSON.stringify(text);
