// What the chaos processes and the checker have to agree on.

const BATCH = { size: 20, waitMs: 20 };

export const MODES = ['streams', 'list'];

/**
 * `share` is a lane's part of the traffic. With `copies`, every message is emitted twice, and the
 * handler (`idempotent`) or the client (`setId`) has to drop one.
 */
function lanesOf(mode) {
  // A list has one order for all its messages.
  const [keys, ordered, share] = mode === 'list' ? [1, true, 1] : [50, { by: 'key' }, 4];
  return [
    { kind: 'plain', share: mode === 'list' ? 4 : 6 },
    { kind: 'ordered', share, keys, extras: { ordered } },
    { kind: 'batch', share: 3, extras: { batch: BATCH } },
    { kind: 'ordered-batch', share, keys, extras: { ordered, batch: BATCH } },
    { kind: 'idempotent', copies: 'handler', extras: { idempotent: { by: 'id' } } },
    // Goes by the id that Redis gave the message.
    { kind: 'idempotent-entry', extras: { idempotent: true } },
    { kind: 'dedupe', copies: 'client' },
    { kind: 'delayed', delayMs: 700 },
    { kind: 'rate-limited', isLimited: true },
    { kind: 'forwarding', forwardsTo: `${mode}.forwarded` },
    { kind: 'forwarded', share: 0, forwardedFrom: `${mode}.forwarding` },
  ].map((lane) => ({ share: 1, ...lane, mode, pattern: `${mode}.${lane.kind}` }));
}

/** Each lane is a pattern. */
export const LANES = MODES.flatMap(lanesOf).map((lane, index) => ({ ...lane, index }));
export const laneNamed = (pattern) => LANES.find((lane) => lane.pattern === pattern);

/** Each lane as often as its share. */
export const WHEEL = LANES.flatMap((lane) => Array(lane.share).fill(lane));

/** A list has one group, and a second group would forward everything again. */
export const groupsOf = (lane) => (lane.mode === 'list' || lane.forwardsTo ? ['a'] : ['a', 'b']);

export const ATTEMPTS = 3;
export const LEASE_MS = 6000;

/** A rate-limited lane gets its messages in bursts this far apart, so that its limit has work. */
export const BURST_MS = 4000;

/** Twice the lane's mean rate, given that of all lanes together. */
export const rateLimitFor = (perSecond) => ({
  max: Math.ceil(perSecond / WHEEL.length / 2),
  perMs: 250,
});

// An id is the number of its producer's process, then its place among that process's messages.
const IDS_PER_PRODUCER = 1e9;
export const idOf = (producer, place) => producer * IDS_PER_PRODUCER + place;

/** Keys belong to one producer, so that publish order is the order of the ids. */
export const keyOf = (lane, id) => `${Math.floor(id / IDS_PER_PRODUCER)}-${id % lane.keys}`;

export const payloadOf = (lane, id) => ({
  lane: lane.index,
  id,
  key: lane.keys && keyOf(lane, id),
});

/** What every handler does with this message. */
export function fateOf(lane, id, seed) {
  const roll = (id + seed) % 4999;
  if (roll % 100 === 1) return 'slow';
  if (roll % 500 === 2) return 'fails once';
  // So that faults find handlers at work. A whole list could not keep up with these.
  if (roll % 251 === 250 && lane.keys !== 1) return 'very slow';
  // Each copy would become a dead letter of its own.
  if (lane.copies === 'handler') return 'succeeds';
  return roll % 997 === 3 ? 'always fails' : roll % 997 === 4 ? 'is rejected' : 'succeeds';
}
