import 'reflect-metadata';
import { Controller, type INestMicroservice, type LogLevel, type Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type ClientProxy,
  ClientsModule,
  type ClientsModuleOptions,
  Ctx,
  EventPattern,
  MessagePattern,
  type MicroserviceOptions,
  Payload,
} from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import type { Message } from '../message.js';
import { patternsOf, type Setup } from '../scenario.js';
import { type Consumer, type OnMessage, type Producer, queueFor } from './subject.js';

export interface Route {
  pattern: string;
  handle: (payload: any, context: any) => unknown;
  extras?: Record<string, any>;
  decorators?: MethodDecorator[];
  /** The payload parameter's declared type, which pipes read. */
  payloadType?: Type;
  takesContext?: boolean;
}

export const LOG_LEVELS: LogLevel[] = ['fatal', 'error', 'warn'];
const CLIENT = 'CLIENT';

export class AppModule {}

/** Decorators are applied by hand because the patterns are known only at run time. */
function controllerFor(route: Route, { requests }: Setup): Type {
  class RouteController {}
  const { prototype } = RouteController;
  // Nest keeps a handler's metadata on the function, so routes cannot share one.
  const descriptor = { value: route.handle.bind(undefined) };
  Object.defineProperty(prototype, 'handle', descriptor);
  Reflect.defineMetadata('design:paramtypes', [route.payloadType ?? Object], prototype, 'handle');
  Payload()(prototype, 'handle', 0);
  if (route.takesContext) Ctx()(prototype, 'handle', 1);
  const onPattern = (requests ? MessagePattern : EventPattern)(route.pattern, route.extras ?? {});
  for (const decorate of [onPattern as MethodDecorator, ...(route.decorators ?? [])]) {
    decorate(prototype, 'handle', descriptor);
  }
  Controller()(RouteController);
  return RouteController;
}

export function createMicroservice(
  setup: Setup,
  transport: MicroserviceOptions,
  routes: Route[],
): Promise<INestMicroservice> {
  const failsOnPurpose = setup.handler === 'fail-once' || setup.handler === 'reject';
  return NestFactory.createMicroservice<MicroserviceOptions>(
    { module: AppModule, controllers: routes.map((route) => controllerFor(route, setup)) },
    { ...transport, logger: failsOnPurpose ? false : LOG_LEVELS },
  );
}

/** A Nest app with one empty handler. */
export async function nestConsumer(
  setup: Setup,
  transport: MicroserviceOptions,
  onMessage: OnMessage,
): Promise<Omit<Consumer, 'isSettled'>> {
  const app = await createMicroservice(setup, transport, [
    { pattern: setup.queue, handle: (message: Message) => onMessage(message) },
  ]);
  return { start: () => app.listen(), close: () => app.close() };
}

export async function nestProducer(
  setup: Setup,
  registration: object,
  toPayload: (message: Message) => unknown = (message) => message,
): Promise<Producer> {
  const clients = [{ name: CLIENT, ...registration }] as ClientsModuleOptions;
  const app = await NestFactory.createApplicationContext(
    { module: AppModule, imports: [ClientsModule.register(clients)] },
    { logger: LOG_LEVELS },
  );
  const client = app.get<ClientProxy>(CLIENT);
  await client.connect();
  const patterns = patternsOf(setup);
  const method = setup.requests ? 'send' : 'emit';
  return {
    call: (message) =>
      lastValueFrom(client[method](queueFor(patterns, message), toPayload(message))),
    close: () => app.close(),
  };
}
