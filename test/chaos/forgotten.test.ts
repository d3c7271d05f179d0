import { expect, test } from '@jest/globals';
import { findForgotten } from './forgotten.js';

const script = (id: number) => `*1\r\n$5\r\nMULTI\r\n{"lane":0,"id":${id}}\r\n`;
const END = '*1\r\n$4\r\nEXEC\r\n';
const write = (id: number) => script(id) + END;
const [KEPT, LOST] = ['chaos-mark-1.', 'chaos-mark-12.'];

test.each<[string, string[], number[]]>([
  ['a surviving mark vouches for what precedes it', [write(1) + KEPT + write(2)], [2]],
  ['a lost mark vouches for nothing', [write(1) + LOST], [1]],
  ["a replica's log vouches for what reached it", [write(1) + write(2), write(1) + KEPT], [2]],
  ['a message that was sent again is kept', [write(1), write(2) + write(1) + KEPT], []],
  ['a torn script is lost', [write(1) + script(2) + write(3) + KEPT], [2]],
  ['a torn script before a mark is lost', [script(1) + KEPT + write(2) + KEPT], [1]],
])('%s', async (_, logs, ids) => {
  for (const chunksOf of [(log: string) => [log], (log: string) => [...log]]) {
    const { forgotten } = await findForgotten(logs.map(chunksOf), new Set([KEPT]));
    expect([...forgotten[0]!]).toEqual(ids);
  }
});

test('a message is torn only if the script that has no end was the first to write it', async () => {
  const log = write(1) + script(1) + '{"lane":0,"id":2}' + write(2) + KEPT;
  const { forgotten, torn, copied } = await findForgotten([[log]], new Set([KEPT]));
  expect([forgotten, torn, copied].map(([ids]) => [...ids!])).toEqual([[], [2], [1]]);
});
