import { readFileSync } from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { deploy } from '../harness/deployment.js';
import { rabbitMqVersion } from '../harness/rabbitmq.js';

export type Environment = Record<string, string>;

const BENCH = path.join(import.meta.dirname, '..');
const PEERS = [
  'bullmq',
  '@nestjs/bullmq',
  'bee-queue',
  'groupmq',
  '@nestjs-redis/streams-transporter',
];

function versions(folder: string, packages: string[]): string {
  return packages
    .map((name) => {
      const manifest = path.join(folder, 'node_modules', name, 'package.json');
      return `${name} ${JSON.parse(readFileSync(manifest, 'utf8')).version}`;
    })
    .join(', ');
}

/** What the figures depend on, besides our code. */
export async function describeEnvironment(): Promise<Environment> {
  const redis = await deploy();
  const server = await redis.version().finally(() => redis.stop());
  const memory = `${Math.round(os.totalmem() / 2 ** 30)} GiB`;
  const cores = `${os.availableParallelism()} cores of ${os.cpus()[0]?.model}`;
  return {
    Hardware: `${cores}, ${memory}, ${os.type()} ${os.arch()}`,
    Server: server,
    Runtime: `Node ${process.versions.node}, ${versions(path.dirname(BENCH), ['@nestjs/microservices', 'ioredis'])}`,
    Peers: versions(BENCH, PEERS),
    RabbitMQ: rabbitMqVersion() ?? 'not installed',
  };
}
