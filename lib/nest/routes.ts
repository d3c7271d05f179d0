import { AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import { messageOf, quote, RedisMqError } from '../core/errors.js';
import { queueSettings } from '../core/settings.js';
import type { ServerSettings } from '../core/settings.js';
import type { Task } from '../engine/job.js';
import type { Route } from '../engine/worker.js';
import { Endpoint } from './endpoint.js';
import type { Pipeline } from './endpoint.js';
import { identify } from './handlers.js';
import type { Declared } from './handlers.js';
import { isGlob } from './outgoing.js';

/** Gives each pattern its handlers and settings. Throws if a decorator asks for the impossible. */
export function routesOf(
  declared: readonly Declared[],
  server: ServerSettings,
  pipeline: Pipeline,
): Route[] {
  const byPattern = new Map<string, Declared[]>();
  for (const handler of declared) {
    const pattern = patternOf(handler, pipeline);
    byPattern.set(pattern, [...(byPattern.get(pattern) ?? []), handler]);
  }
  return [...byPattern].map(([pattern, handlers]) => toRoute(pattern, handlers, server, pipeline));
}

function patternOf({ pattern }: Declared, pipeline: Pipeline): string {
  try {
    return pipeline.routeOf(pattern);
  } catch (error) {
    throw new RedisMqError('INVALID_OPTION', `Handler of ${inspect(pattern)}: ${messageOf(error)}`);
  }
}

function toRoute(
  pattern: string,
  declared: Declared[],
  server: ServerSettings,
  pipeline: Pipeline,
): Route {
  const events = declared.filter(({ call }) => call.isEventHandler);
  // As in Nest, the last request handler of a pattern is the one that answers.
  const requests = declared.filter(({ call }) => !call.isEventHandler).slice(-1);
  const answersRequests = requests.length > 0;
  const route = {
    pattern,
    isGlob: isGlob(declared[0]?.pattern),
    answersRequests,
    hasSiblings: events.length > 1,
  };
  const settings = queueSettings(
    server,
    route,
    [...events, ...requests].map(({ call }) => call.extras),
  );
  const eventsOnly = settings.batch ? 'batch' : settings.idempotent && 'idempotent';
  if (eventsOnly && answersRequests) {
    throw new RedisMqError(
      'INVALID_OPTION',
      `Handler of ${quote(pattern)}: "${eventsOnly}" is for @EventPattern, since each request needs its own reply.`,
    );
  }
  const rule = server.given.retry?.when;
  const handlers = { events: identify(events, rule), request: identify(requests, rule)[0] };
  const scope = new AsyncResource('RedisMqServer');
  return {
    settings,
    createHandler: (services) => {
      const endpoint = new Endpoint(settings, handlers, services, pipeline);
      const handle = (task: Task): void => endpoint.handle(task);
      // A handler starts where the last one ended, and must not inherit its AsyncLocalStorage.
      const handleAfresh = (task: Task): void => {
        new AsyncResource('RedisMqMessage').runInAsyncScope(handle, undefined, task);
      };
      return (task) => scope.runInAsyncScope(handleAfresh, undefined, task);
    },
  };
}
