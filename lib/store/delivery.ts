import { LONG_FIELD } from '../core/message.js';
import type { Field, Message } from '../core/message.js';
import { shortHash } from '../core/names.js';
import type { Delivery, Note } from '../core/queue.js';
import { decodeFields, MARKER } from '../wire/envelope.js';
import { PackedReader, toField, toLazyField } from '../wire/packed-reader.js';
import type { ExchangeSummary } from './protocol.js';

/** A script gives an envelope that has no meta as its payload alone. */
export type Entry = [ref: Buffer, fields: Buffer[] | Buffer];
/** Small entries come as one MessagePack string. */
export type Read = Entry[] | Buffer;
/** Alternates a lane's name and its records. */
export type Runs = (Buffer | Buffer[])[];

const NO_FIELDS: Field[] = [];

const finishReading = (field: Field): Field => (typeof field === 'string' ? field : toField(field));

export class StoredDelivery implements Delivery {
  failures = 0;
  crashes = 0;
  lane: string | undefined = undefined;
  note: Note | undefined = undefined;
  /** Shared by all that one script took, among which this one is at `place`. */
  marks: Record<string, string[]> | undefined = undefined;
  place = 0;
  private hash: string | undefined = undefined;

  constructor(
    readonly ref: string,
    private fields: Field[],
    readonly bytes: number,
  ) {}

  mark(name: string): string {
    return this.marks?.[name]?.[this.place] ?? '';
  }

  digest(): string {
    return (this.hash ??= shortHash(...this.fields));
  }

  decode(withPayload: boolean): Message {
    // A long field is a view of all that the socket read with it, which a slow handler must not keep.
    if (this.bytes > LONG_FIELD) this.fields = this.fields.map(finishReading);
    return decodeFields(this.ref, this.fields, withPayload);
  }

  shed(): void {
    this.fields = NO_FIELDS;
  }
}

function readFields(reader: PackedReader, ref: string): StoredDelivery {
  if (!reader.isAtArray)
    return new StoredDelivery(ref, [MARKER, reader.field(toLazyField)], reader.lastBytes);
  const fields = new Array<Field>(reader.arrayLength());
  let bytes = 0;
  for (let place = 0; place < fields.length; place++) {
    fields[place] = reader.field(toLazyField);
    bytes += reader.lastBytes;
  }
  return new StoredDelivery(ref, fields, bytes);
}

export function toDelivery([ref, values]: Entry): StoredDelivery {
  if (!Array.isArray(values)) {
    return new StoredDelivery(ref.toString(), [MARKER, toLazyField(values)], values.length);
  }
  const fields = new Array<Field>(values.length);
  let bytes = 0;
  for (let place = 0; place < fields.length; place++) {
    const value = values[place] as Buffer;
    fields[place] = toLazyField(value);
    bytes += value.length;
  }
  return new StoredDelivery(ref.toString(), fields, bytes);
}

function readRecord(record: Buffer, lane: string): StoredDelivery {
  const reader = new PackedReader(record);
  const [ref, failures, crashes] = [reader.text(), reader.count(), reader.count()];
  const delivery = readFields(reader, ref);
  delivery.failures = failures;
  delivery.crashes = crashes;
  delivery.lane = lane;
  if (!reader.isAtEnd) delivery.note = JSON.parse(reader.text()) as Note;
  return delivery;
}

/** Reads what fetch.lua took. */
export function unpackDeliveries(
  runs: Runs,
  reads: Read[],
  marked: ExchangeSummary['marks'],
): Delivery[] {
  const deliveries: StoredDelivery[] = [];
  let lane = '';
  for (const part of runs) {
    if (Array.isArray(part)) for (const record of part) deliveries.push(readRecord(record, lane));
    else lane = part.toString();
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
  if (marked === undefined) return deliveries;
  const marks = Object.fromEntries(
    Object.entries(marked).map(([name, words]) => [name, words.split(' ')]),
  );
  deliveries.forEach((delivery, place) => {
    delivery.marks = marks;
    delivery.place = place;
  });
  return deliveries;
}
