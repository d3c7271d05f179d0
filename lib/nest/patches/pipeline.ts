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
  contextCreator?: { interceptorsConsumer?: unknown };
}

type Handle = (error: unknown, host: ArgumentsHost, ...rest: unknown[]) => unknown;
type Guards = (args: unknown[]) => Promise<void> | undefined;
type Pipes = (values: unknown[], ...args: unknown[]) => Promise<void> | undefined;
type CreatePipes = (pipes: unknown[], parameters: { pipes: unknown[] }[]) => Pipes | null;
type Next = () => Promise<unknown>;
type Intercept = (
  interceptors: unknown[],
  args: unknown[],
  instance: unknown,
  method: unknown,
  next: Next,
  type: unknown,
) => unknown;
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

/** `result` is what running a handler's guards or pipes gave. */
const observeCheck = (result: Promise<void> | undefined, args: unknown[]): typeof result =>
  result?.catch((error: unknown) => {
    const thrown = noteThrown(args, error);
    if (thrown) thrown.isFromCheck = true;
    throw error;
  });

/** Unsubscribing from an interceptor does not stop the function behind it, nor tell when that ends. */
function observeIntercepted(next: Next, args: unknown[]): Next {
  const context = args.find((value) => value instanceof RedisMqContext);
  if (context === undefined) return next;
  return () => {
    const call = next();
    RedisMqContext.noteIntercepted(context, call);
    return call;
  };
}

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
  wrap<(...args: unknown[]) => Guards | null>(creator, 'createGuardsFn', (create) => (...args) => {
    const guards = create.apply(creator, args);
    return guards && ((given) => observeCheck(guards(given), given));
  });
  wrap<CreatePipes>(creator, 'createPipesFn', (create) => (pipes, parameters) => {
    const apply = create.call(creator, pipes, parameters);
    const hasPipes = pipes.length > 0 || parameters.some((parameter) => parameter.pipes.length > 0);
    return apply && hasPipes
      ? (values, ...args) => observeCheck(apply(values, ...args), args)
      : apply;
  });
  const consumer = creator?.interceptorsConsumer;
  wrap<Intercept>(
    consumer,
    'intercept',
    (intercept) => (interceptors, args, instance, method, next, type) => {
      const observed = interceptors.length > 0 ? observeIntercepted(next, args) : next;
      return intercept.call(consumer, interceptors, args, instance, method, observed, type);
    },
  );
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
