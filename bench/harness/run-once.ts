import { mkdir } from 'node:fs/promises';
import path from 'node:path';
import type { Case } from '../case.js';
import type { Figures } from '../metrics.js';
import { isOurs, type SubjectName } from '../subjects/index.js';
import { type Child, type Role, startChild } from './child.js';
import { deploy } from './deployment.js';
import { type RabbitMq, startRabbitMq } from './rabbitmq.js';
import { type Rig, sizeRun } from './rig.js';
import { warmUp } from './warm-up.js';

export interface RunOptions {
  scale: number;
  profile: boolean;
}

export interface Run {
  figures: Figures;
  slowestCommand?: string;
}

export const PROFILES = path.join(import.meta.dirname, '..', 'profiles');

/** Measures one subject once, on a Redis and in processes that serve this run alone. */
export async function runOnce(
  benchCase: Case,
  subject: SubjectName,
  { scale, profile }: RunOptions,
): Promise<Run> {
  const children: Pick<Child<Role>, 'kill'>[] = [];
  async function spawn<R extends Role>(role: R): Promise<Child<R>> {
    const child = startChild(role, subject, benchCase.favoursRedis ? 19 : 0);
    children.push(child);
    await child.ready;
    return child;
  }

  const redis = await deploy(benchCase.scenario?.redis);
  let rabbitMq: RabbitMq | undefined;
  try {
    if (subject === 'nest-rmq') rabbitMq = await startRabbitMq();
    const [{ remote: producer }, { remote: consumer }] = await Promise.all([
      spawn('producer'),
      spawn('consumer'),
    ]);
    const setup = {
      ...benchCase.scenario,
      ...redis.address,
      queue: 'orders',
      amqpUrl: rabbitMq?.url,
    };
    const rate = await warmUp({ producer, consumer, setup, scale }, benchCase.warmUpMessages);
    const rigFor = (queue: string, size: number): Rig => ({
      setup: { ...setup, queue },
      producer,
      consumer,
      redis,
      scale: size,
      messagesFor: (durationMs) => sizeRun(benchCase, (rate * durationMs) / 1000, size),
      extraConsumer: () => spawn('consumer'),
    });
    if (benchCase.rehearse) await benchCase.workload(rigFor('rehearsal', scale / 2));
    await redis.resetSlowLog();

    const profiled = profile && isOurs(subject) ? Object.entries({ producer, consumer }) : [];
    for (const [, side] of profiled) await side.startProfile();
    const figures = await benchCase.workload(rigFor(setup.queue, scale));
    for (const [role, side] of profiled) {
      await mkdir(PROFILES, { recursive: true });
      await side.saveProfile(
        path.join(PROFILES, `${benchCase.name}.${subject}.${role}.cpuprofile`),
      );
    }

    const slowest = await redis.slowestCommand();
    return {
      figures: { ...figures, slowestCommandMs: slowest?.durationMs ?? 0 },
      slowestCommand: slowest?.command,
    };
  } finally {
    await Promise.all(children.map((child) => child.kill()));
    await Promise.all([redis.stop(), rabbitMq?.stop()]);
  }
}
