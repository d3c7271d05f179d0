import { LANES } from './plan.mjs';

const TOKENS = /"lane":(\d+),"id":(\d+)[,}]|chaos-mark-\d+\.|\n(?:MULTI|EXEC)\r/g;

type Log = AsyncIterable<string> | Iterable<string>;
type Write = [lane: number, id: number];

/** Each has a set of ids for each lane. */
export interface Losses {
  forgotten: Set<number>[];
  /** Those first written by a script that has no end. One restart drops them, and the next may not. */
  torn: Set<number>[];
  /** Those that such a script was moving, and so may have left in two places. */
  copied: Set<number>[];
}

const isAmong = (writes: Write[], [lane, id]: Write) =>
  writes.some((other) => other[0] === lane && other[1] === id);

/** Chunks that end where a line begins, so that no token is split. */
async function* wholeLines(log: Log): AsyncIterable<string> {
  let rest = '';
  for await (const chunk of log) {
    const text = rest + chunk;
    const end = Math.max(0, text.lastIndexOf('\n'));
    rest = text.slice(end);
    yield text.slice(0, end);
  }
  yield rest;
}

/**
 * For each lane, the messages that Redis wrote and then lost every copy of. A node's log is a
 * history, so a mark that Redis still has at the end vouches for all that precedes it in a log. A
 * message is forgotten if it is in some log, and in none before such a mark.
 */
export async function findForgotten(logs: Log[], survivingMarks: Set<string>): Promise<Losses> {
  const kept = LANES.map(() => new Set<number>());
  const forgotten = LANES.map(() => new Set<number>());
  const torn = LANES.map(() => new Set<number>());
  const copied = LANES.map(() => new Set<number>());
  const addTo = (sets: Set<number>[], writes: Write[]) => {
    for (const [lane, id] of writes.splice(0)) sets[lane]?.add(id);
  };
  for (const log of logs) {
    const unvouched: Write[] = [];
    let openedAt: number | undefined;
    for await (const text of wholeLines(log)) {
      for (const [token, lane, id] of text.matchAll(TOKENS)) {
        if (id) {
          unvouched.push([Number(lane), Number(id)]);
          continue;
        }
        // Redis does not load a script that has no end.
        if (openedAt !== undefined && token !== '\nEXEC\r') {
          const dropped = unvouched.splice(openedAt);
          for (const write of dropped) addTo(isAmong(unvouched, write) ? copied : torn, [write]);
          addTo(forgotten, dropped);
        }
        if (survivingMarks.has(token)) addTo(kept, unvouched);
        openedAt = token === '\nMULTI\r' ? unvouched.length : undefined;
      }
    }
    addTo(forgotten, unvouched);
  }
  return { forgotten: forgotten.map((ids, lane) => ids.difference(kept[lane]!)), torn, copied };
}
