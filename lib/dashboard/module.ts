import { Inject, Module } from '@nestjs/common';
import type {
  DynamicModule,
  FactoryProvider,
  ModuleMetadata,
  OnApplicationShutdown,
} from '@nestjs/common';
import { RedisMqAdmin } from '../nest/admin.js';
import type { RedisMqAdminOptions } from '../core/admin-types.js';
import * as is from '../core/checks.js';
import { createController } from './controller.js';
import type { Guard } from './controller.js';
import { DashboardHandler } from './handler.js';

/** Where the dashboard is served, and to whom. */
export interface RedisMqDashboardMount {
  /** Decides who may open the dashboard, which shows payloads and can discard them. Required. */
  guard: Guard | Guard[];
  /**
   * The route, below the app's global prefix.
   * @defaultValue 'redis-mq'
   */
  path?: string | undefined;
  /** The modules that export what the guard, or the factory, injects. */
  imports?: ModuleMetadata['imports'];
}

/** What the dashboard shows: the options of a `RedisMqAdmin`, or an `admin`. */
export interface RedisMqDashboardOptions extends RedisMqAdminOptions {
  /** An admin of your own, which the module uses and does not close. */
  admin?: RedisMqAdmin | undefined;
  /**
   * Refuses pause, resume, replay and discard.
   * @defaultValue false
   */
  readOnly?: boolean | undefined;
}

/** The options of {@link RedisMqDashboardModule.registerAsync}. */
export interface RedisMqDashboardAsyncOptions extends RedisMqDashboardMount {
  /** Gives what the dashboard shows. It may be async. */
  useFactory: FactoryProvider<RedisMqDashboardOptions>['useFactory'];
  /** The providers that `useFactory` is called with. */
  inject?: FactoryProvider['inject'];
}

const OPTIONS = Symbol('RedisMqDashboardOptions');

/** Serves the dashboard from a Nest app on Express or Fastify, behind the app's own guard. */
@Module({})
export class RedisMqDashboardModule implements OnApplicationShutdown {
  constructor(
    @Inject(OPTIONS) private readonly options: RedisMqDashboardOptions,
    @Inject(DashboardHandler) private readonly handler: DashboardHandler,
  ) {}

  static register(options: RedisMqDashboardMount & RedisMqDashboardOptions): DynamicModule {
    const { guard, path, imports, ...rest } = { ...options };
    return this.registerAsync({ guard, path, imports, useFactory: () => rest });
  }

  static registerAsync(options: RedisMqDashboardAsyncOptions): DynamicModule {
    const { guard, path = 'redis-mq', imports, useFactory, inject, ...rest } = { ...options };
    const guards = checkGuards(guard);
    // Ignoring a misplaced "readOnly" would leave the dashboard writable.
    const [stray] = Object.keys(rest);
    if (stray !== undefined)
      throw is.invalid(stray, 'is unknown here: return it from "useFactory"');
    if (typeof useFactory !== 'function') throw is.invalid('useFactory', 'must be a function');
    return {
      module: RedisMqDashboardModule,
      imports: imports ?? [],
      controllers: [createController(is.parse(is.text, path, 'path'), guards)],
      providers: [
        { provide: OPTIONS, useFactory, inject: inject ?? [] },
        { provide: DashboardHandler, useFactory: createHandler, inject: [OPTIONS] },
      ],
    };
  }

  async onApplicationShutdown(): Promise<void> {
    if (!this.options.admin) await this.handler.admin.close();
  }
}

/** Nest skips a guard that has no `canActivate` without a word, which would let everyone in. */
function checkGuards(guard: unknown): Guard[] {
  const guards: unknown[] = [guard].flat();
  const isGuard = (value: unknown): value is Guard => {
    const instance: unknown = typeof value === 'function' ? value.prototype : value;
    return typeof (Object(instance) as { canActivate?: unknown }).canActivate === 'function';
  };
  if (guards.length > 0 && guards.every(isGuard)) return guards;
  throw is.invalid(
    'guard',
    'is required, since the dashboard shows payloads and can discard them: give a class or an object with a canActivate() method',
  );
}

function createHandler(options: RedisMqDashboardOptions): DashboardHandler {
  const { admin, readOnly = false, ...adminOptions } = options;
  const isReadOnly = is.parse(is.flag, readOnly, 'readOnly');
  if (!admin) return new DashboardHandler(new RedisMqAdmin(adminOptions), isReadOnly);
  is.parse(is.withMethod('stats'), admin, 'admin');
  const [stray] = Object.keys(adminOptions);
  if (stray !== undefined) throw is.invalid(stray, 'cannot be combined with "admin": remove one');
  return new DashboardHandler(admin, isReadOnly);
}
