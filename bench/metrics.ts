interface MetricInfo {
  label: string;
  unit: string;
  better: 'higher' | 'lower';
}

export const METRICS = {
  messages: { label: 'messages', unit: '', better: 'higher' },
  emitRate: { label: 'emitted', unit: '/s', better: 'higher' },
  handledRate: { label: 'handled', unit: '/s', better: 'higher' },
  perCpuSecond: { label: 'messages per CPU second', unit: '', better: 'higher' },
  producerMicros: { label: 'producer', unit: ' µs', better: 'lower' },
  consumerMicros: { label: 'consumer', unit: ' µs', better: 'lower' },
  redisMicros: { label: 'Redis', unit: ' µs', better: 'lower' },
  redisEmitMicros: { label: 'Redis, emitting', unit: ' µs', better: 'lower' },
  scriptsPerMessage: { label: 'scripts per message', unit: '', better: 'lower' },
  p50Ms: { label: 'p50', unit: ' ms', better: 'lower' },
  p99Ms: { label: 'p99', unit: ' ms', better: 'lower' },
  earliestMs: { label: 'earliest', unit: ' ms', better: 'higher' },
  bytesPerMessage: { label: 'Redis memory', unit: ' B', better: 'lower' },
  commandsPerMonth: { label: 'commands a month', unit: '', better: 'lower' },
  cpuPercent: { label: 'CPU', unit: '%', better: 'lower' },
  firstTenthRate: { label: 'first tenth', unit: '/s', better: 'higher' },
  lastTenthRate: { label: 'last tenth', unit: '/s', better: 'higher' },
  firstTenthRssMb: { label: 'RSS after the first tenth', unit: ' MB', better: 'lower' },
  lastTenthRssMb: { label: 'RSS after the last', unit: ' MB', better: 'lower' },
  recoveryMs: { label: 'first redelivery after', unit: ' ms', better: 'lower' },
  peakRssMb: { label: 'peak RSS', unit: ' MB', better: 'lower' },
  slowestCommandMs: { label: 'longest command', unit: ' ms', better: 'lower' },
} satisfies Record<string, MetricInfo>;

export type Metric = keyof typeof METRICS;

/** What one run measured. */
export type Figures = Partial<Record<Metric, number>>;

export function perSecond(count: number, fromMs: number, toMs: number): number {
  return (count * 1000) / (toMs - fromMs);
}
