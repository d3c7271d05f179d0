// Uses the transport, closes it, and leaves the process to end by itself.
import { RedisMqClient } from 'nestjs-redis-mq';
import type { RedisMqMode } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import { createService, onEvent, onRequest } from '../support/app.js';

const [connection, unreachable] = process.argv.slice(2);
const ignore = () => {};

async function useAndClose(mode: RedisMqMode) {
  const options = { connection, mode, prefix: `${mode}:`, timeoutMs: 3_600_000 };
  const retry = mode === 'pubsub' ? undefined : { initialMs: 3_600_000 };
  const { app } = await createService({ ...options, group: 'test', retry, gracePeriod: 50 }, [
    onEvent('failing', () => Promise.reject(new Error('down'))),
    onRequest('stuck', () => new Promise(ignore)),
    onRequest('ask', () => mode),
  ]);
  await app.listen();
  const client = new RedisMqClient(options);
  await lastValueFrom(client.emit('failing', {}));
  client.send('stuck', {}).subscribe({ error: ignore });
  console.log(await lastValueFrom(client.send('ask', {})));
  await Promise.all([client.close(), app.close()]);

  const failing = { connection: unreachable, mode, startTimeoutMs: 100 };
  await (await createService({ ...failing, group: 'test' }, [])).app.listen().catch(ignore);
  await new RedisMqClient(failing).connect().catch(ignore);
}

for (const mode of ['streams', 'list', 'pubsub'] as const) await useAndClose(mode);
