import { expect, test } from '@jest/globals';
import Denque from 'denque';
import * as fc from 'fast-check';
import { MAX_ARGUMENTS } from '../../lib/core/mode.js';
import { MAX_BATCH_BYTES, pack } from '../../lib/producer/packing.js';

const message = fc.record({
  bytes: fc.oneof({ weight: 20, arbitrary: fc.nat(200) }, fc.nat(150_000)),
  fields: fc.oneof({ weight: 5, arbitrary: fc.constant(0) }, fc.nat(300)),
  isWanted: fc.nat(9).map(Boolean),
});
const patterns = fc.array(fc.array(message, { maxLength: 300, size: 'max' }), { maxLength: 12 });

function senderOf(messages, publisher) {
  const queued = messages.map(({ bytes, fields, isWanted }, place) => {
    const body = fields > 0 ? Array(fields * 2).fill('') : '';
    return { isWanted, deadline: place, message: { bytes, body, place } };
  });
  const take = () => (queued[0].isWanted ? queued.shift() : void queued.shift());
  return { publisher, isInLine: true, peek: () => queued[0], take, failAll() {} };
}

test('batches carry each wanted message once, in order, and within their limits', async () => {
  const property = fc.property(patterns, (all) => {
    const senders = all.map(senderOf);
    const line = new Denque<any>(senders);
    const sent = all.map((): number[] => []);
    while (!line.isEmpty()) {
      const { parts, entries, deadline } = pack(line) as any;
      const messages = parts.flatMap((part) => part.messages);
      for (const part of parts) sent[part.publisher]!.push(...part.messages.map((m) => m.place));
      const sum = (sizes: number[]) => sizes.reduce((total, size) => total + size, 0);
      const values = sum(messages.map(({ body }) => body.length + 1)) + parts.length * 2;

      expect(messages.every((each, place) => each === entries[place].message)).toBe(true);
      expect(deadline).toBe(Math.min(...entries.map((entry) => entry.deadline)));
      expect(values).toBeLessThanOrEqual(MAX_ARGUMENTS);
      expect(sum(messages.slice(0, -1).map(({ bytes }) => bytes))).toBeLessThan(MAX_BATCH_BYTES);
    }
    expect(sent).toEqual(all.map((own) => [...own.keys()].filter((at) => own[at]!.isWanted)));
    expect(senders.some(({ isInLine }) => isInLine)).toBe(false);
  });
  await fc.assert(property, { seed: 15, numRuns: 50 });
});
