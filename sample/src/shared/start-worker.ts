import { ValidationPipe } from '@nestjs/common';
import type { INestMicroservice, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { MicroserviceOptions } from '@nestjs/microservices';
import type { RedisMqServer } from 'nestjs-redis-mq';

/** Starts a service that has no HTTP side. */
export async function startWorker(module: Type, server: RedisMqServer): Promise<INestMicroservice> {
  // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- Nest declares these options as a class
  const app = await NestFactory.createMicroservice<MicroserviceOptions>(module, {
    strategy: server,
  });
  app.useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true }));
  app.enableShutdownHooks();
  await app.listen();
  return app;
}
