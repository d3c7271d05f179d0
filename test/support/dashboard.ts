import { RedisMqRecordBuilder } from 'nestjs-redis-mq';
import { firstValueFrom } from 'rxjs';
import { onEvent } from './app.js';
import { ORDERS } from './constants.js';
import type { Harness } from './harness.js';
import { Recorder, until } from './wait.js';

/** A dead letter for each payload, failed with its `why`. When they are replayed, they succeed. */
export async function withDeadLetters(world: Harness, payloads: object[], queue = ORDERS) {
  const admin = world.admin();
  const replayed = new Recorder();
  let isFixed = false;
  const handle = (data: any) => {
    if (!isFixed) throw new RangeError(data.why);
    replayed.push(data);
  };
  const options = { retry: { attempts: 1 }, concurrency: 1 };
  await world.serve([onEvent(queue.pattern, handle, options)], { group: queue.group });
  const client = world.client();
  const ids = await Promise.all(
    payloads.map((data: any) => {
      const record = new RedisMqRecordBuilder(data).setHeaders({ note: data.why }).build();
      return firstValueFrom(client.emit(queue.pattern, record));
    }),
  );
  const stats = async () => (await admin.stats(queue))[0];
  await until(async () => (await stats()).dead === payloads.length);
  isFixed = true;
  return { admin, client, ids, replayed, stats };
}
