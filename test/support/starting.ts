import type { RedisMqAdminOptions } from 'nestjs-redis-mq';
import { lastValueFrom } from 'rxjs';
import { echo } from './handlers.js';
import type { Harness } from './harness.js';

/** Longer than a test may take, so a test that ends did not wait for it. */
export const FOR_EVER = { startTimeoutMs: 600_000 };

/** Starts a server, a client and an admin at once. */
export async function startAll(world: Harness, options: RedisMqAdminOptions) {
  const service = await world.create(echo(), options);
  const client = world.client(options);
  const admin = world.admin({ timeoutMs: FOR_EVER.startTimeoutMs, ...options });
  const starts = [service.app.listen(), client.connect(), admin.stats()];
  return {
    server: service.server,
    client,
    admin,
    /** For each of the three, "started" or its error. */
    outcomes: Promise.all(starts.map((start) => start.then(() => 'started').catch((e) => e))),
    ask: (data: unknown) => lastValueFrom(client.send('echo', data)),
  };
}

export const thrice = <T>(outcome: T) => [outcome, outcome, outcome];
