import { AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import { messageOf, RedisMqError } from '../core/errors.js';
import { planQueue } from '../setup/queue-plan.js';
import type { ServerSettings } from '../setup/settings.js';
import type { Task } from '../consumer/job.js';
import type { Binding } from '../consumer/consumer.js';
import { Endpoint } from './endpoint.js';
import type { Pipeline } from './endpoint.js';
import { identify } from './handlers.js';
import type { Declared } from './handlers.js';
import { isGlob } from '../core/patterns.js';

/** Gives each pattern its handlers and settings. Throws if a decorator asks for the impossible. */
export function bindingsOf(
  declared: readonly Declared[],
  server: ServerSettings,
  pipeline: Pipeline,
): Binding[] {
  const byPattern = new Map<string, Declared[]>();
  for (const handler of declared) {
    const pattern = patternOf(handler, pipeline);
    byPattern.set(pattern, [...(byPattern.get(pattern) ?? []), handler]);
  }
  return [...byPattern].map(([pattern, handlers]) => bind(pattern, handlers, server, pipeline));
}

function patternOf({ pattern }: Declared, pipeline: Pipeline): string {
  try {
    return pipeline.routeOf(pattern);
  } catch (error) {
    throw new RedisMqError('INVALID_OPTION', `Handler of ${inspect(pattern)}: ${messageOf(error)}`);
  }
}

function bind(
  pattern: string,
  declared: Declared[],
  server: ServerSettings,
  pipeline: Pipeline,
): Binding {
  const events = declared.filter(({ call }) => call.isEventHandler);
  // As in Nest, the last request handler of a pattern is the one that answers.
  const requests = declared.filter(({ call }) => !call.isEventHandler).slice(-1);
  const answersRequests = requests.length > 0;
  const facts = {
    pattern,
    isGlob: isGlob(declared[0]?.pattern),
    answersRequests,
    hasSiblings: events.length > 1,
  };
  const extras = [...events, ...requests].map(({ call }) => call.extras);
  const handlers = { events: identify(events), request: identify(requests)[0] };
  const scope = new AsyncResource('RedisMqServer');
  return {
    ...planQueue(server, facts, extras),
    createHandler: (services) => {
      const endpoint = new Endpoint(handlers, services, pipeline);
      const handle = (task: Task): void => endpoint.handle(task);
      // A handler starts where the last one ended, and must not inherit its AsyncLocalStorage.
      const handleAfresh = (task: Task): void => {
        new AsyncResource('RedisMqMessage').runInAsyncScope(handle, undefined, task);
      };
      return (task) => scope.runInAsyncScope(handleAfresh, undefined, task);
    },
  };
}
