import type { Attributes } from '@opentelemetry/api';
import { describeError, RedisMqError } from '../core/errors.js';

/** The instrumentation scope of every span and metric. */
export const SCOPE = 'nestjs-redis-mq';

/** Spreading two objects into one takes V8 several microseconds. */
export const merge = (left: Attributes, right: Attributes | undefined): Attributes =>
  Object.assign({}, left, right);

export function queueAttributes(pattern: string, group = ''): Attributes {
  return {
    'messaging.system': 'redis',
    'messaging.destination.name': pattern,
    ...(group !== '' && { 'messaging.consumer.group.name': group }),
  };
}

export function operationAttributes(name: string, type: 'send' | 'process'): Attributes {
  return { 'messaging.operation.name': name, 'messaging.operation.type': type };
}

/** A code or a class name, never a message: each value makes a time series. */
export function errorAttributes(error: unknown): Attributes {
  return { 'error.type': error instanceof RedisMqError ? error.code : describeError(error).name };
}
