import { setTimeout as sleep } from 'node:timers/promises';
import type { Seat } from './fleet.js';
import type { Effects } from './history.js';
import { LEASE_MS } from './plan.mjs';

export type Between = (least: number, most: number) => number;

export interface FaultKind<Target> extends Effects {
  name: string;
  /** Resolves when the fault is over. */
  cause(target: Target, between: Between): Promise<unknown>;
}

async function pause({ child }: Seat, durationMs: number) {
  child.signal('SIGSTOP');
  await sleep(durationMs);
  child.signal('SIGCONT');
}

async function disturb(
  { network: { proxies } }: Seat,
  how: 'blackhole' | 'dropReplies' | 'refuse',
  forMs: number,
) {
  for (const proxy of proxies) {
    proxy[how]();
    if (how === 'refuse') proxy.cut();
  }
  await sleep(forMs);
  await Promise.all(proxies.map((proxy) => proxy.heal()));
  // Connections that lost bytes stay silent until the transport gives up on them.
  if (how !== 'refuse') await sleep(LEASE_MS);
}

export const PROCESS_FAULTS: (FaultKind<Seat> & { weight: number })[] = [
  { name: 'SIGKILL', weight: 4, mayRepeat: true, cause: (seat) => seat.stop('SIGKILL') },
  { name: 'SIGTERM', weight: 3, cause: (seat) => seat.stop('SIGTERM') },
  {
    name: 'stall within the lease',
    weight: 2,
    cause: (seat, between) => pause(seat, between(200, 1500)),
  },
  {
    name: 'stall past the lease',
    weight: 1,
    mayRepeat: true,
    cause: (seat, between) => pause(seat, LEASE_MS + between(500, 3000)),
  },
  {
    name: 'connections reset',
    delaysAcks: true,
    weight: 3,
    cause: async ({ network }) => network.proxies.forEach((proxy) => proxy.cut()),
  },
  {
    name: 'connections refused',
    weight: 1,
    mayRepeat: true,
    cause: (seat, between) => disturb(seat, 'refuse', between(500, 7000)),
  },
  {
    name: 'silent network drop',
    weight: 1,
    mayRepeat: true,
    cause: (seat, between) => disturb(seat, 'blackhole', between(200, 4000)),
  },
  {
    name: 'replies lost',
    weight: 1,
    mayRepeat: true,
    cause: (seat, between) => disturb(seat, 'dropReplies', between(200, 2000)),
  },
];
