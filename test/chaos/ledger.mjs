// Each process appends what it does to a file of its own. A record is in the kernel before the
// process acts on it, so a SIGKILL can neither lose a finished run nor invent one.
import fs from 'node:fs';

export const EVENTS = [
  'start',
  'success',
  'failure',
  'joined',
  'confirmed',
  'refused',
  'unconfirmed',
];
const FIELDS = 5;
const RECORD_BYTES = FIELDS * Float64Array.BYTES_PER_ELEMENT;

/** Milliseconds on the machine's monotonic clock, which all its processes share. */
export const clock = () => Number(process.hrtime.bigint()) / 1e6;

/**
 * Gives a function that records an event, and resolves once it is written. `detail` is a handler's
 * attempt, or when an emit was made.
 */
export function openLedger(path) {
  const file = fs.openSync(path, 'a');
  let values = [];
  let written;
  const flush = () => {
    fs.appendFileSync(file, new Float64Array(values));
    values = [];
    written = undefined;
  };
  return (event, lane, id, detail) => {
    values.push(EVENTS.indexOf(event), lane, id, detail, clock());
    return (written ??= Promise.resolve().then(flush));
  };
}

export function* readLedger(path) {
  const bytes = fs.existsSync(path) ? fs.readFileSync(path) : Buffer.alloc(0);
  // A kill may cut the last write short; nothing was done on the strength of it.
  const whole = bytes.subarray(0, bytes.length - (bytes.length % RECORD_BYTES));
  const values = new Float64Array(new Uint8Array(whole).buffer);
  for (let index = 0; index < values.length; index += FIELDS) {
    const [event, lane, id, detail, at] = values.subarray(index, index + FIELDS);
    yield { event: EVENTS[event], lane, id, detail, at };
  }
}
