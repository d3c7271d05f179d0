import { ValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { MicroserviceOptions } from '@nestjs/microservices';
import { RedisMqServer } from 'nestjs-redis-mq';
import { config, redis } from '../shared/config.js';
import { GatewayModule } from './gateway.module.js';

// Pub/Sub, because every gateway replica wants every tick and nobody wants an old one.
export const server = new RedisMqServer({ ...redis, mode: 'pubsub' });
export const app = await NestFactory.create(GatewayModule);

app.useGlobalPipes(new ValidationPipe({ whitelist: true }));
app.connectMicroservice<MicroserviceOptions>({ strategy: server });
app.enableShutdownHooks();

await app.startAllMicroservices();
await app.listen(config.port, config.host);
