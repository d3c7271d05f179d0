import { invalidMessage, quote } from '../core/errors.js';
import { byteLength, LONG_FIELD, toBody, tooLarge } from '../core/message.js';
import type { Field, Headers, Outgoing } from '../core/message.js';
import type { PublishExtension } from '../core/extensions.js';
import { NEEDS_GLOBS } from '../core/needs.js';
import type { Need } from '../core/needs.js';
import type { RedisMqRecordOptions } from '../core/options.js';
import { isGlob } from '../core/patterns.js';
import { isRecord, RedisMqRecordBuilder } from './record.js';

/** A stream entry is written with one call, and Lua limits its arguments. */
const MAX_FLAT_FIELDS = 1000;
const FLAT_TYPES = ['string', 'number', 'boolean', 'bigint'];

/** Nest's packet, as a serializer gets it. */
export interface Packet {
  pattern: unknown;
  data: unknown;
  id?: string;
  metadata?: Headers | undefined;
}

export interface Encoding {
  maxMessageBytes: number;
  extensions: readonly PublishExtension[];
  serializer?: { serialize(packet: Packet): unknown } | undefined;
}

export interface Encoded {
  message: Outgoing;
  /** What it asks of the pattern's mode. */
  needs: Need[] | undefined;
}

/** Serialises a packet whose data may be a record. Throws if it cannot be sent. */
export function encode(packet: Packet, encoding: Encoding, inheritedKey?: string): Encoded {
  const record = isRecord(packet.data) ? packet.data : undefined;
  const data = record ? record.data : packet.data;
  if (data === undefined || data === null) {
    throw invalidMessage(
      'The payload is null or undefined. Send {} for a message with no content.',
    );
  }
  if (data instanceof RedisMqRecordBuilder)
    throw invalidMessage('Call build() on the record builder.');
  const options = record?.options;
  const message = options?.isFlat
    ? encodeFlat(data, options, packet)
    : encodeEnveloped(data, options, packet, encoding, inheritedKey);
  if (message.bytes > encoding.maxMessageBytes)
    throw tooLarge(message.bytes, encoding.maxMessageBytes);
  let needs = isGlob(packet.pattern) ? [NEEDS_GLOBS] : undefined;
  if (options === undefined) return { message, needs };

  message.id = options.id;
  message.ttlMs = options.ttlMs;
  for (const extension of encoding.extensions) {
    const need = extension.prepare(message, options, packet.id !== undefined);
    if (need) (needs ??= []).push(need);
  }
  return { message, needs };
}

function encodeEnveloped(
  data: unknown,
  options: RedisMqRecordOptions | undefined,
  packet: Packet,
  { serializer }: Encoding,
  inheritedKey: string | undefined,
): Outgoing {
  if (packet.metadata && typeof packet.metadata !== 'object') {
    throw invalidMessage('The dispatch hook must set `metadata` to an object of strings.');
  }
  const own = options?.headers;
  const headers = own ? mergeHeaders(packet.metadata, own) : packet.metadata;
  const key = options?.key ?? inheritedKey;
  const given = toBody(
    serializer ? serializer.serialize(withContent(packet, data, headers)) : data,
  );
  const isBinary = typeof given !== 'string';
  const body = !isBinary && given.length > LONG_FIELD ? Buffer.from(given) : given;
  const extras = (headers ?? key) === undefined ? '' : JSON.stringify([headers, key, options?.id]);
  const bytes = byteLength(body) + (extras === '' ? 0 : byteLength(extras));
  return {
    body,
    bytes,
    isBinary,
    isPacket: serializer !== undefined,
    key,
    headers,
    request: undefined,
  };
}

/** Spreading two objects takes V8 many times as long as copying one. */
const mergeHeaders = (first: Headers | undefined, second: Headers): Headers =>
  first ? { ...first, ...second } : { ...second };

function withContent(packet: Packet, data: unknown, headers: Headers | undefined): Packet {
  return Object.assign({}, packet, headers ? { data, metadata: headers } : { data });
}

function encodeFlat(data: unknown, options: RedisMqRecordOptions, packet: Packet): Outgoing {
  if (packet.id !== undefined)
    throw invalidMessage('A flat message has no room for a reply address. Use emit().');
  if ((options.key ?? options.headers ?? options.ttlMs) !== undefined) {
    throw invalidMessage(
      'A flat message has no room for a key, headers or a TTL. Make them fields of the payload.',
    );
  }
  if (typeof data !== 'object' || data instanceof Uint8Array) {
    const body = toFlatValue(data);
    return { body, bytes: byteLength(body), isFlat: true };
  }
  const body: Field[] = [];
  let bytes = 0;
  for (const name of Array.isArray(data) ? [] : Object.keys(data as object)) {
    const value = (data as Record<string, unknown>)[name];
    if (value === undefined) continue;
    const field = toFlatValue(value, name);
    body.push(name, field);
    bytes += byteLength(name) + byteLength(field);
  }
  if (body.length === 0 || body.length > MAX_FLAT_FIELDS * 2) {
    throw invalidMessage(
      `A flat entry is made from an object with 1 to ${MAX_FLAT_FIELDS} fields.`,
    );
  }
  return { body, bytes, isFlat: true };
}

function toFlatValue(value: unknown, name?: string): Field {
  if (FLAT_TYPES.includes(typeof value)) return String(value);
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (value instanceof Date) return value.toISOString();
  const what = name === undefined ? 'The payload' : `Field ${quote(name)}`;
  throw invalidMessage(
    `${what} has no flat form. Use text, a number, a boolean, a Date or a Buffer.`,
  );
}
