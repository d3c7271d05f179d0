import type { RedisMqHandlerOptions } from 'nestjs-redis-mq';

/** How a case differs from the plain one. It is sent to the child processes, so it holds only data. */
export interface Scenario {
  /** Calls are `send` instead of `emit`. */
  requests?: boolean;
  payloadBytes?: number;
  /** The payload is an order with as many lines as fill that size, rather than one long string. */
  isOrder?: boolean;
  callsInFlight?: number;
  /** Messages are spread over this many keys, and must be handled in order within each. */
  orderedKeys?: number;
  delayMs?: number;
  /** Each message is emitted this many times under one id, and must be handled once. */
  copies?: number;
  flat?: boolean;
  patterns?: number;
  /** Patterns that the consumer has a handler for, and that nothing is sent to. */
  idlePatterns?: number;
  groups?: number;
  /** Servers of each group in the one consumer process. */
  servers?: number;
  /** The handler keeps this many messages, the first to come, until the consumer closes. */
  heldMessages?: number;
  handler?: 'fail-once' | 'reject' | 'hang' | 'forward';
  handlerMs?: number;
  /** The peers follow its `concurrency` and `retry.initialMs`. */
  handlerOptions?: RedisMqHandlerOptions;
  /** The handler stands behind a ValidationPipe and an interceptor. */
  validated?: boolean;
  /** Both sides have OpenTelemetry on. */
  traced?: boolean;
  redis?: 'aof-everysec' | 'aof-always' | 'cluster' | 'distant';
}

/** Where a producer or consumer works, and how. */
export interface Setup extends Scenario {
  host: string;
  port: number;
  queue: string;
  /** Set for the subject that needs RabbitMQ. */
  amqpUrl?: string;
}

export function patternsOf({ queue, patterns = 1 }: Setup): string[] {
  return Array.from({ length: patterns }, (_, index) => (index ? `${queue}-${index}` : queue));
}

export function idlePatternsOf({ queue, idlePatterns = 0 }: Setup): string[] {
  return Array.from({ length: idlePatterns }, (_, index) => `${queue}-idle-${index}`);
}

export function groupsOf({ groups = 1 }: Setup): string[] {
  return Array.from({ length: groups }, (_, index) => `group-${index}`);
}

export function forwardedPattern({ queue }: Setup): string {
  return `${queue}-forwarded`;
}
