import type { Field, Message } from '../core/message.js';
import type { Delivery, Note } from '../core/queue.js';
import { decodeFields, MARKER } from '../redis/envelope.js';
import { PackedReader, toField } from '../redis/packed-reader.js';

/** A script gives an envelope that has no meta as its payload alone. */
export type Entry = [ref: Buffer, fields: Buffer[] | Buffer];
/** Small entries come as one MessagePack string. */
export type Read = Entry[] | Buffer;
/** Alternates a line's name and its records. */
export type Runs = (Buffer | Buffer[])[];

export class StoredDelivery implements Delivery {
  failures = 0;
  crashes = 0;
  line: string | undefined = undefined;
  identity: string | undefined = undefined;
  copy: Delivery['copy'] = undefined;
  note: Note | undefined = undefined;
  isExpired = false;

  constructor(
    readonly ref: string,
    private readonly fields: Field[],
    readonly bytes: number,
  ) {}

  decode(withPayload: boolean): Message {
    return decodeFields(this.ref, this.fields, withPayload);
  }
}

function readFields(reader: PackedReader, ref: string): StoredDelivery {
  if (!reader.isAtArray) return new StoredDelivery(ref, [MARKER, reader.field()], reader.lastBytes);
  const fields = new Array<Field>(reader.arrayLength());
  let bytes = 0;
  for (let place = 0; place < fields.length; place++) {
    fields[place] = reader.field();
    bytes += reader.lastBytes;
  }
  return new StoredDelivery(ref, fields, bytes);
}

export function toDelivery([ref, values]: Entry): StoredDelivery {
  if (!Array.isArray(values)) {
    return new StoredDelivery(ref.toString(), [MARKER, toField(values)], values.length);
  }
  const fields = new Array<Field>(values.length);
  let bytes = 0;
  for (let place = 0; place < fields.length; place++) {
    const value = values[place] as Buffer;
    fields[place] = toField(value);
    bytes += value.length;
  }
  return new StoredDelivery(ref.toString(), fields, bytes);
}

function readRecord(record: Buffer, line: string): StoredDelivery {
  const reader = new PackedReader(record);
  const [ref, failures, crashes] = [reader.text(), reader.count(), reader.count()];
  const delivery = readFields(reader, ref);
  delivery.failures = failures;
  delivery.crashes = crashes;
  delivery.line = line;
  if (!reader.isAtEnd) delivery.note = JSON.parse(reader.text()) as Note;
  return delivery;
}

function noteFinished(delivery: StoredDelivery, [identity, ...handlers]: string[]): void {
  const finishedBy = [...new Set([...(delivery.note?.finishedBy ?? []), ...handlers])];
  delivery.identity = identity;
  delivery.note = { ...delivery.note, finishedBy };
}

/** Reads what fetch.lua took. `identities` are idempotency.lua's, in the same order, and
 * `expired` are places in that order, from 1. */
export function unpackDeliveries(
  runs: Runs,
  reads: Read[],
  identities: string[] | undefined,
  expired: number[] = [],
): Delivery[] {
  const deliveries: StoredDelivery[] = [];
  let line = '';
  for (const part of runs) {
    if (Array.isArray(part)) for (const record of part) deliveries.push(readRecord(record, line));
    else line = part.toString();
  }
  for (const read of reads) {
    if (Array.isArray(read)) {
      for (const entry of read) deliveries.push(toDelivery(entry));
      continue;
    }
    const reader = new PackedReader(read);
    for (let left = reader.arrayLength(); left > 0; left--) {
      reader.arrayLength();
      deliveries.push(readFields(reader, reader.text()));
    }
  }
  identities?.forEach((identity, index) => {
    const delivery = deliveries[index] as StoredDelivery;
    if (identity.startsWith('!')) delivery.copy = identity.slice(1) as Delivery['copy'];
    else if (identity.includes(',')) noteFinished(delivery, identity.split(','));
    else delivery.identity = identity;
  });
  for (const place of expired) (deliveries[place - 1] as StoredDelivery).isExpired = true;
  return deliveries;
}
