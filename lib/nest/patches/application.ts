import { NestApplication, NestApplicationContext, NestContainer } from '@nestjs/core';
import { NestMicroservice } from '@nestjs/microservices';
import { RedisMqError } from '../../core/errors.js';
import type { Log } from '../../core/log.js';
import type { HandlerFactory } from './pipeline.js';
import { wrap } from './wrap.js';

// Nest tells a transport nothing of the app that it serves, and has no hook that runs ahead of every
// onModuleDestroy. Only classes that Nest's packages export are wrapped: a bundler that leaves a
// package external may still copy a file that is imported by its path.

/** An HTTP app that has not begun to initialise this long after its microservices may never do so. */
const INIT_BEGINS_WITHIN_MS = 5000;
const INIT_HOOKS = ['onModuleInit', 'onApplicationBootstrap'];

/** What Nest's contexts share when they are one app: an HTTP app and its microservices, say. */
class Application {
  readonly beforeDestroy = new Set<() => Promise<void>>();
  private readonly init = Promise.withResolvers<unknown>();
  readonly initialized = this.init.promise;
  private hasBegun = false;

  constructor(private readonly container: NestContainer) {}

  noteInit(init: Promise<unknown>): void {
    this.hasBegun = true;
    // After a failure there is nothing to run handlers on.
    this.init.resolve(init.catch(() => new Promise(() => undefined)));
  }

  /** Nest starts a hybrid app's microservices before its onModuleInit hooks, unless told otherwise. */
  async ready(log: Log): Promise<void> {
    const isHybrid = Boolean(this.container.getHttpAdapterRef());
    if (!isHybrid || !this.hasInitHooks()) return;
    setTimeout(() => {
      if (this.hasBegun) return;
      log.write(
        'warn',
        "No handler runs until the app's init hooks have. Call app.init() or app.listen().",
      );
    }, INIT_BEGINS_WITHIN_MS).unref();
    await this.initialized;
  }

  private hasInitHooks(): boolean {
    return [...this.container.getModules().values()]
      .flatMap(({ providers, controllers }) => [...providers.values(), ...controllers.values()])
      .some(({ instance }) =>
        INIT_HOOKS.some((hook) => Reflect.has(Object(instance) as object, hook)),
      );
  }
}

export type { Application };

const applications = new WeakMap<NestContainer, Application>();
const attachments = new WeakMap<object, (app: object, factory: HandlerFactory) => void>();

export const otherCopyOf = (name: string): RedisMqError =>
  new RedisMqError(
    'CONFLICT',
    `The app runs on another copy of ${name} than the transport does, so the transport could not ` +
      `see handlers' errors or drain before shutdown. Leave one copy: "npm ls ${name}" shows ` +
      'them, and "npm dedupe" merges them. With a bundler, make all of @nestjs/* and ' +
      'nestjs-redis-mq external, or none.',
  );

/** `context` is anything that NestFactory or a testing module creates. */
export function applicationOf(context: object): Application {
  const container: unknown = Reflect.get(context, 'container');
  if (!(container instanceof NestContainer)) throw otherCopyOf('@nestjs/core');
  const application = applications.get(container) ?? new Application(container);
  applications.set(container, application);
  return application;
}

/** Calls back when Nest is about to give `server` its handlers. */
export function onAttached(
  server: object,
  attach: (app: object, factory: HandlerFactory) => void,
): void {
  attachments.set(server, attach);
}

interface Microservice {
  serverInstance: object;
  microservicesModule?: { listenersController?: HandlerFactory };
}

function patchNest(): void {
  wrap<(this: Microservice) => void>(
    NestMicroservice.prototype,
    'registerListeners',
    (register) =>
      function () {
        attachments.get(this.serverInstance)?.(
          this,
          this.microservicesModule?.listenersController ?? {},
        );
        register.call(this);
      },
  );
  wrap<(this: object) => Promise<unknown>>(
    NestApplication.prototype,
    'init',
    (init) =>
      function () {
        const initialized = init.call(this);
        applicationOf(this).noteInit(initialized);
        return initialized;
      },
  );
  wrap<(this: { container: NestContainer }) => Promise<void>>(
    NestApplicationContext.prototype,
    'callDestroyHook',
    (destroy) =>
      async function () {
        const closers = applications.get(this.container)?.beforeDestroy ?? [];
        await Promise.all([...closers].map((close) => close()));
        await destroy.call(this);
      },
  );
}

/** Why the wraps are not in place. They are made on import, as an app may be initialised before its server exists. */
export let patchFailure: Error | undefined;
try {
  patchNest();
} catch (error) {
  patchFailure = error as Error;
}
