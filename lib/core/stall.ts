import { quote } from './errors.js';

export const STALL_FIX =
  'If they hang, restart the service and set "timeoutMs"; if they are just slow, raise "stalledAfterMs".';

export const describeStall = (pattern: string, forMs: number): string =>
  `${quote(pattern)} is stalled: its handlers take every slot, and none has finished for ` +
  `${Math.ceil(forMs / 1000)} s. ${STALL_FIX}`;
