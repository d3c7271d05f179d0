// Child processes are plain JavaScript, because compiling TypeScript would triple their start-up.
import 'reflect-metadata';
import { Controller, Inject, Module } from '@nestjs/common';
import { Ctx, EventPattern, MessagePattern, Payload } from '@nestjs/microservices';

/** A Nest module with one controller per `{ pattern, extras, run }`; `run` also gets `provider`. */
export function eventModule(handlers, provider = class Nothing {}) {
  const controllers = handlers.map(({ pattern, extras, run, isRequestHandler }) => {
    class Events {
      constructor(dependency) {
        this.dependency = dependency;
      }

      handle(data, context) {
        return run(data, context, this.dependency);
      }
    }
    const parameters = [Payload(), Ctx()];
    parameters.forEach((decorate, index) => decorate(Events.prototype, 'handle', index));
    Reflect.decorate(
      [(isRequestHandler ? MessagePattern : EventPattern)(pattern, extras)],
      Events.prototype,
      'handle',
      {
        ...Object.getOwnPropertyDescriptor(Events.prototype, 'handle'),
      },
    );
    Inject(provider)(Events, undefined, 0);
    return Reflect.decorate([Controller()], Events);
  });
  return Reflect.decorate([Module({ controllers, providers: [provider] })], class App {});
}
