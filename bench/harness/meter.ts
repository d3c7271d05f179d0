import type { Figures } from '../metrics.js';
import type { Rig } from './rig.js';

/** Starts counting the CPU time of all three processes. The result gives it for so many messages. */
export async function startMeter(rig: Rig): Promise<(messages: number) => Promise<Figures>> {
  const { producer, consumer, redis } = rig;
  const read = (): Promise<number[]> =>
    Promise.all([producer.cpuMs(), consumer.cpuMs(), redis.cpuMs(), redis.scriptCount()]);
  const before = await read();
  return async (messages) => {
    const each = (await read()).map((value, index) => (value - before[index]!) / messages);
    const [producerMs, consumerMs, redisMs, scripts] = each as [number, number, number, number];
    return {
      perCpuSecond: 1000 / (producerMs + consumerMs + redisMs),
      producerMicros: producerMs * 1000,
      consumerMicros: consumerMs * 1000,
      redisMicros: redisMs * 1000,
      scriptsPerMessage: scripts,
    };
  };
}
