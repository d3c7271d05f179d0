import type { ArgumentsHost } from '@nestjs/common';
import { EMPTY } from 'rxjs';
import { RedisMqContext } from '../context.js';
import type { Thrown } from '../context.js';
import { wrap } from './wrap.js';

// Nest gives a transport what its filters made of an error, and has no hook for the error itself.
// These wraps only look, and only at the objects that build one server's handlers.

/** Nest's ListenersController. Each microservice has its own. */
export interface HandlerFactory {
  exceptionFiltersContext?: unknown;
  contextCreator?: unknown;
}

type Handle = (error: unknown, host: ArgumentsHost, ...rest: unknown[]) => unknown;
type Guard = (args: unknown[]) => Promise<void>;
type Declare = (
  controller: { name?: string; host?: { name?: string } },
  method: { methodKey: string },
  ...rest: unknown[]
) => void;

function noteThrown(args: unknown[], error: unknown): Thrown | undefined {
  const context = args.find((value) => value instanceof RedisMqContext);
  return context && RedisMqContext.noteThrown(context, error);
}

function observeFilters(filters: unknown): unknown {
  wrap<Handle>(filters, 'handle', (handle) => (error, host, ...rest) => {
    const thrown = noteThrown(host.getArgs<unknown[]>(), error);
    const result = handle.call(filters, error, host, ...rest);
    const noteResult = (value: unknown): void => {
      if (thrown) thrown.isAcknowledged = value === EMPTY;
    };
    if (!(result instanceof Object && 'then' in result)) {
      noteResult(result);
      return result;
    }
    return Promise.resolve(result).then((value) => (noteResult(value), value));
  });
  return filters;
}

const observeGuards =
  (guard: Guard): Guard =>
  (args) =>
    guard(args).catch((error: unknown) => {
      const thrown = noteThrown(args, error);
      if (thrown) thrown.isFromGuard = true;
      throw error;
    });

/** `onHandler` gets each handler's module, class and method just before Nest adds that handler. */
export function observePipeline(factory: HandlerFactory, onHandler: (name: string) => void): void {
  const { exceptionFiltersContext: filters, contextCreator: creator } = factory;
  wrap<(...args: unknown[]) => unknown>(
    filters,
    'create',
    (create) =>
      (...args) =>
        observeFilters(create.apply(filters, args)),
  );
  wrap<(...args: unknown[]) => Guard | null>(creator, 'createGuardsFn', (create) => (...args) => {
    const guard = create.apply(creator, args);
    return guard && observeGuards(guard);
  });
  wrap<Declare>(
    factory,
    'insertEntrypointDefinition',
    (declare) =>
      (controller, method, ...rest) => {
        onHandler([controller.host?.name, controller.name, method.methodKey].join('.'));
        declare.call(factory, controller, method, ...rest);
      },
  );
}
