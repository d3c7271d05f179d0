import { describe, expect, test } from '@jest/globals';
import { onEvent, onRequest, STORED_MODES, World } from '../support/index.js';

describe.each(STORED_MODES)('handler options on %s', (mode) => {
  const world = new World({ mode });

  test('combinations that cannot work are refused at start', async () => {
    const batch = { size: 2, waitMs: 1 };
    const rateLimit = { max: 1, perMs: 1 };
    const deserializer = { deserialize: (packet: unknown) => packet };
    await expect(world.serve([onEvent('job', () => {}, { batch, rateLimit })])).rejects.toThrow(
      /"batch".*"rateLimit"/,
    );
    await expect(world.serve([onRequest('job', () => {}, { batch })])).rejects.toThrow(
      /"batch" is for @EventPattern/,
    );
    await expect(
      world.serve([onEvent('job', () => {}, { batch }), onEvent('job', () => {})]),
    ).rejects.toThrow(/all of the pattern's handlers/);
    await expect(
      world.serve([onEvent('job', () => {}, { idempotent: { by: 'id' } })], { deserializer }),
    ).rejects.toThrow(/"idempotent.by"/);
  });
});
