// Writes a fixture of everything that the current version stores:
//   node --import @swc-node/register/esm-register test/stored-data/record.ts format-3.json
// Run it on the oldest supported Redis, whose dumps every later one can restore.
import { writeFileSync } from 'node:fs';
import { RedisMqClient, RedisMqRecordBuilder, RejectMessageException } from 'nestjs-redis-mq';
import { RetryLaterException } from 'nestjs-redis-mq';
import type { RedisMqContext } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import { createService, onEvent } from '../support/app.js';
import { startRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

const DUE_MS = 5000;
/** Windows are stored by their end, and a fixture has to last. */
const windowMs = 90 * 365 * 24 * 3_600_000;
const redis = await startRedis();
const record = (data: unknown) => new RedisMqRecordBuilder(data);

/** A real one would hold this machine's paths. */
const stack = 'RejectMessageException: Rejected for the fixture\n    at handle (orders.ts:1:1)';

function handle(name: string, context: RedisMqContext) {
  if (name === 'dead')
    throw Object.assign(new RejectMessageException('Rejected for the fixture'), { stack });
  if (name === 'retrying' && context.getAttempt() === 1) throw new Error('Fails once');
  if (name === 'first in line') throw new RetryLaterException(DUE_MS);
  return name.startsWith('held') ? new Promise(() => {}) : undefined;
}

for (const mode of ['streams', 'list'] as const) {
  const shared = { connection: redis.url, mode, prefix: `${mode}:` };
  const { app } = await createService(
    { ...shared, group: 'orders', retry: { initialMs: DUE_MS }, leaseMs: 2000 },
    [
      onEvent('plain', handle, { concurrency: 1, idempotent: { windowMs } }),
      onEvent('ordered', handle, { ordered: true }),
      onEvent('ordered-held', handle, { ordered: true }),
    ],
  );
  await app.listen();
  const client = new RedisMqClient({ ...shared, dedupeWindowMs: windowMs });
  const emit = (pattern: string, builder: RedisMqRecordBuilder) =>
    lastValueFrom(client.emit(pattern, builder.build()));
  const exists = (key: string) =>
    until(async () => (await redis.client.keys(`${mode}:${key}`)).length);

  await emit('plain', record('finished').setId('finished'));
  await emit('plain', record('dead').setId('dead').setHeaders({ tenant: 'eu' }));
  await emit('plain', record('retrying'));
  await exists('*plain*:retries');
  await emit('plain', record('held'));
  await exists('*plain*:locks');
  await emit('plain', record('waiting 🎫').setKey('k').setHeaders({ tenant: 'eu' }));
  await emit('plain', record(Buffer.from([0xff, 0])));
  await emit('plain', record('delayed').setDelay(DUE_MS));
  await emit('plain', record('far off').setId('far').setDeliverAt(Date.UTC(2100, 0)));
  for (const name of ['first in line', 'second in line'])
    await emit('ordered', record(name).setKey('k'));
  await exists('*ordered}*:schedule');
  for (const name of ['held in line', 'behind held'])
    await emit('ordered-held', record(name).setKey('k'));
  await exists('*ordered-held*:held:*');
}

// The consumers are still running, so this is also what a crash leaves behind.
const dumps: Record<string, string | undefined> = {};
for (const key of (await redis.client.keys('*')).sort()) {
  dumps[key] = (await redis.client.dumpBuffer(key))?.toString('base64');
}
writeFileSync(
  new URL(process.argv[2] ?? '', import.meta.url),
  `${JSON.stringify(dumps, null, 2)}\n`,
);
await redis.stop();
process.exit();
