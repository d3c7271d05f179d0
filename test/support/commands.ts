import type { Harness } from './harness.js';
import type { RedisServer } from './redis-server.js';
import { Recorder } from './wait.js';

/** How many scripts Redis has run so far. */
export async function scriptsRun({ client }: RedisServer): Promise<number> {
  const calls = (await client.info('commandstats')).matchAll(/^cmdstat_eval\w*:calls=(\d+)/gm);
  return calls.reduce((sum, [, count]) => sum + Number(count), 0);
}

/** Records the arguments of each such command that a client sends from now on. */
export async function commandsNamed(world: Harness, name: string): Promise<Recorder<string[]>> {
  const commands = new Recorder<string[]>();
  const monitor = await world.redis.client.monitor();
  world.defer(() => monitor.disconnect());
  monitor.on('monitor', (_time, [command, ...args]: string[], source) => {
    if (source !== 'lua' && command!.toLowerCase() === name) commands.push(args);
  });
  return commands;
}
