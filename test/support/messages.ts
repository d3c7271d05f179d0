import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import type { RedisMqClient, RedisMqServer, RedisMqServerEvents } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import { Recorder } from './wait.js';

export const record = <Data>(data: Data) => new RedisMqRecordBuilder(data);

export const named = (id: string, data: unknown) => record(data).setId(id).build();

export const emit = (client: RedisMqClient, pattern: unknown, data: unknown) =>
  lastValueFrom(client.emit(pattern, data));

/** Resolves with the ids, once every item is confirmed. */
export const emitAll = (client: RedisMqClient, pattern: unknown, items: unknown[]) =>
  Promise.all(items.map((item) => emit(client, pattern, item)));

export function eventsOf<Name extends keyof RedisMqServerEvents>(
  server: RedisMqServer,
  name: Name,
) {
  const events = new Recorder<Parameters<RedisMqServerEvents[Name]>[0]>();
  server.on(name, ((event: never) => events.push(event)) as never);
  return events;
}
