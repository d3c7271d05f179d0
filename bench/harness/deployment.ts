import { sum } from 'simple-statistics';
import { startCluster } from '../../test/support/cluster.js';
import { HOST } from '../../test/support/ports.js';
import { startProxy } from '../../test/support/proxy.js';
import { type RedisServer, startRedis } from '../../test/support/redis-server.js';
import type { Scenario } from '../scenario.js';

type SlowLogEntry = [id: number, time: number, microseconds: number, args: string[]];

interface SlowCommand {
  command: string;
  durationMs: number;
}

const SLOW_LOG_LENGTH = '100000';
const ARGS = ['--slowlog-log-slower-than', '1000', '--slowlog-max-len', SLOW_LOG_LENGTH];

/** The Redis of one run, and what can be read off it. */
export class Deployment {
  readonly address: { host: string; port: number };
  private slowest?: SlowCommand;

  constructor(
    private readonly nodes: RedisServer[],
    private readonly proxy?: { port: number; close(): Promise<void> },
  ) {
    this.address = { host: HOST, port: (proxy ?? nodes[0]!).port };
  }

  async version(): Promise<string> {
    const node = this.nodes[0]!;
    const valkey = await node.info('valkey_version');
    return valkey ? `Valkey ${valkey}` : `Redis ${node.version}`;
  }

  /** Memory in use, less the slow log and the buffers of connections. */
  async dataBytes(): Promise<number> {
    await this.emptySlowLog();
    for (const { client } of this.nodes) {
      // Redis 8 counts the garbage of scripts as used memory.
      await client.eval("collectgarbage('collect')", 0);
      await client.slowlog('RESET');
    }
    return (await this.total('used_memory')) - (await this.total('mem_clients_normal'));
  }

  async cpuMs(): Promise<number> {
    return 1000 * ((await this.total('used_cpu_user')) + (await this.total('used_cpu_sys')));
  }

  async scriptCount(): Promise<number> {
    const stats = await Promise.all(this.nodes.map(({ client }) => client.info('commandstats')));
    const calls = [...stats.join().matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g)];
    return sum(calls.map(([, count]) => Number(count)));
  }

  /** The commands that clients send while `work` runs. Those inside scripts do not count. */
  async commandsDuring(work: () => Promise<unknown>): Promise<string[]> {
    const monitors = await Promise.all(this.nodes.map(({ client }) => client.monitor()));
    const names: string[] = [];
    for (const monitor of monitors) {
      monitor.on('monitor', (_time: string, [name]: string[], source: string) => {
        if (source !== 'lua') names.push(name!.toUpperCase());
      });
    }
    await work();
    for (const monitor of monitors) monitor.disconnect();
    return names;
  }

  async resetSlowLog(): Promise<void> {
    await this.emptySlowLog();
    this.slowest = undefined;
  }

  /** The longest command since the reset, if any took a millisecond. */
  async slowestCommand(): Promise<SlowCommand | undefined> {
    await this.emptySlowLog();
    return this.slowest;
  }

  async stop(): Promise<void> {
    await this.proxy?.close();
    await Promise.all(this.nodes.map((node) => node.stop()));
  }

  private async emptySlowLog(): Promise<void> {
    for (const { client } of this.nodes) {
      const entries = (await client.slowlog('GET', SLOW_LOG_LENGTH)) as SlowLogEntry[];
      await client.slowlog('RESET');
      for (const [, , microseconds, [command]] of entries) {
        const durationMs = microseconds / 1000;
        if (durationMs > (this.slowest?.durationMs ?? 0)) {
          this.slowest = { command: command!.toUpperCase(), durationMs };
        }
      }
    }
  }

  private async total(field: string): Promise<number> {
    return sum(await Promise.all(this.nodes.map(async (node) => Number(await node.info(field)))));
  }
}

export async function deploy(kind?: Scenario['redis']): Promise<Deployment> {
  if (kind === 'cluster') {
    return new Deployment((await startCluster({ replicas: false, args: ARGS })).nodes);
  }
  const fsync = kind === 'aof-everysec' ? ['--appendfsync', 'everysec'] : [];
  const server = await startRedis({ aof: kind?.startsWith('aof'), args: [...ARGS, ...fsync] });
  if (kind !== 'distant') return new Deployment([server]);
  const proxy = await startProxy(server.port);
  proxy.delayMs = 1;
  return new Deployment([server], proxy);
}
