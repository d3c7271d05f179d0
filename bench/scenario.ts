import type { RedisMqHandlerOptions } from 'nestjs-redis-mq';

/** How a case differs from the plain one. It is sent to the child processes, so it holds only data. */
export interface Scenario {
  /** Calls are `send` instead of `emit`. */
  requests?: boolean;
  payloadBytes?: number;
  /** Messages are spread over this many keys, and must be handled in order within each. */
  orderedKeys?: number;
  delayMs?: number;
  /** Each message is emitted this many times under one id, and must be handled once. */
  copies?: number;
  flat?: boolean;
  patterns?: number;
  groups?: number;
  handler?: 'fail-once' | 'reject' | 'hang' | 'forward';
  handlerMs?: number;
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
}

export function patternsOf({ queue, patterns = 1 }: Setup): string[] {
  return Array.from({ length: patterns }, (_, index) => (index ? `${queue}-${index}` : queue));
}

export function groupsOf({ groups = 1 }: Setup): string[] {
  return Array.from({ length: groups }, (_, index) => `group-${index}`);
}

export function forwardedPattern({ queue }: Setup): string {
  return `${queue}-forwarded`;
}
