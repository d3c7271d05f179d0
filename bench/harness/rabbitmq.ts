import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { HOST, reservePort } from '../../test/support/ports.js';

export interface RabbitMq {
  url: string;
  stop(): Promise<void>;
}

/** Nothing unless it is installed. */
export function rabbitMqVersion(): string | undefined {
  const { stdout, status } = spawnSync('rabbitmqctl', ['version'], { encoding: 'utf8' });
  return status === 0 ? stdout.trim().split('\n').at(-1) : undefined;
}

async function killGroup(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.pid === undefined) return;
  process.kill(-child.pid, 'SIGKILL');
  await once(child, 'exit');
}

/** A broker on its default settings, with ports, files and a name server of its own. */
export async function startRabbitMq(): Promise<RabbitMq> {
  const folder = await mkdtemp(path.join(tmpdir(), 'rabbitmq-'));
  const ports = await Promise.all([reservePort(), reservePort(), reservePort()]);
  const [amqp, distribution, names] = ports.map(({ port }) => String(port));
  const env = {
    ...process.env,
    HOME: folder,
    ERL_EPMD_ADDRESS: HOST,
    ERL_EPMD_PORT: names,
    RABBITMQ_NODENAME: 'bench@localhost',
    RABBITMQ_NODE_IP_ADDRESS: HOST,
    RABBITMQ_NODE_PORT: amqp,
    RABBITMQ_DIST_PORT: distribution,
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '-kernel inet_dist_use_interface {127,0,0,1}',
    RABBITMQ_MNESIA_BASE: folder,
    RABBITMQ_LOG_BASE: folder,
    RABBITMQ_ENABLED_PLUGINS_FILE: path.join(folder, 'plugins'),
  };
  const nameServer = spawn('epmd', { env, detached: true, stdio: 'ignore' });
  const broker = spawn('rabbitmq-server', {
    env,
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  async function stop(): Promise<void> {
    await Promise.all([broker, nameServer].map(killGroup));
    for (const port of ports) port.release();
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }

  for await (const line of createInterface(broker.stdout)) {
    if (line.includes('completed with')) return { url: `amqp://${HOST}:${amqp}`, stop };
  }
  await stop();
  throw new Error('RabbitMQ ended before it had started');
}
