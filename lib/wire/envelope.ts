import { invalidMessage, RedisMqError } from '../core/errors.js';
import { parseExactly } from '../core/json.js';
import type { Field, Headers, Message, Outgoing } from '../core/message.js';
import type { RedisMqMode } from '../core/options.js';

/** Marks our envelope and its format version. docs/wire-format.md describes it. */
export const MARKER = 'redis-mq:1';
/** The scripts read these by `require('format')`. */
export const FORMAT = { marker: MARKER, metaField: 'meta' } as const;
const ANY_VERSION = /^redis-mq:\d+(?: |$)/;

/** What travels beside the payload. */
export interface Meta {
  id?: string | undefined;
  /** When it joined a list. A stream entry's id tells that. */
  at?: number | undefined;
  key?: string | undefined;
  headers?: Headers | undefined;
  expiresAt?: number | undefined;
  replyTo?: string | undefined;
  requestId?: string | undefined;
  /** The payload is bytes rather than JSON. */
  bytes?: true | undefined;
  /** The payload is a custom serializer's whole packet. */
  packet?: true | undefined;
}

/** Nothing for the usual message, which has only its payload. `now` is Redis's clock. */
export function metaOf(
  message: Outgoing,
  id: string | undefined,
  now: number,
  replyTo: string,
): Meta | undefined {
  const { key, headers, request, ttlMs } = message;
  const bytes = message.isBinary === true || undefined;
  const packet = message.isPacket === true || undefined;
  if ((id ?? key ?? headers ?? request ?? ttlMs ?? bytes ?? packet) === undefined) return undefined;
  const deadline = request ? now + request.deadline - performance.now() : Infinity;
  const expiresAt = Math.min(deadline, (message.dueAt?.(now) ?? now) + (ttlMs ?? Infinity));
  return {
    // First, where list/requests.lua looks for it.
    id,
    at: undefined,
    key,
    headers,
    expiresAt: expiresAt === Infinity ? undefined : Math.ceil(expiresAt),
    replyTo: request && replyTo,
    requestId: request?.id,
    bytes,
    packet,
  };
}

/** Throws unless the mode can carry a body with no envelope. `option` is how the user asked for that. */
export function checkFlat(body: Outgoing['body'], mode: RedisMqMode, option = 'setFlat()'): void {
  const hasFields = Array.isArray(body);
  if (mode === 'streams' && !hasFields) {
    throw invalidMessage(`A flat stream entry is made of fields, so ${option} needs an object.`);
  }
  if (mode !== 'streams' && hasFields) {
    throw invalidMessage(
      `Mode "${mode}" has no fields, so ${option} needs a string, a number or a Buffer.`,
    );
  }
  if (mode !== 'pubsub' && looksLikeEnvelope(hasFields ? (body[0] ?? '') : body)) {
    throw invalidMessage(
      'A flat message cannot start with "redis-mq:" and a number, which marks an envelope.',
    );
  }
}

export function toListElement(payload: Field, meta: Meta): Field {
  const head = `${MARKER} ${JSON.stringify(meta)}\n`;
  return typeof payload === 'string' ? head + payload : Buffer.concat([Buffer.from(head), payload]);
}

/** Whether a reader would take a message that starts like this for an envelope. */
export function looksLikeEnvelope(first: Field): boolean {
  return ANY_VERSION.test(typeof first === 'string' ? first : first.toString('latin1', 0, 32));
}

/** Reads a stream entry's fields, or a list element as the only field. */
export function decodeFields(ref: string, fields: readonly Field[], withPayload = true): Message {
  const [first = '', payload] = fields;
  if (first === MARKER && payload !== undefined) {
    return openEnvelope(ref, withPayload ? payload : 'null', fields[3]);
  }
  if (!looksLikeEnvelope(first)) {
    const form = fields.every((field) => typeof field === 'string') ? 'foreign' : 'foreign-bytes';
    return { id: ref, data: payload === undefined ? first : toObject(fields), form };
  }
  const cut = (start: number, end?: number): Field =>
    typeof first === 'string' ? first.slice(start, end) : first.subarray(start, end);
  const headEnd = first.indexOf('\n');
  if (cut(0, MARKER.length + 1).toString() !== `${MARKER} ` || headEnd < 0) {
    throw undecodable(`its envelope is not of format "${MARKER}"; this consumer may be too old`);
  }
  return openEnvelope(
    ref,
    withPayload ? cut(headEnd + 1) : 'null',
    cut(MARKER.length + 1, headEnd).toString(),
  );
}

function toObject(fields: readonly Field[]): Record<string, Field> {
  const object: Record<string, Field> = {};
  for (let index = 0; index + 1 < fields.length; index += 2) {
    const name = String(fields[index]);
    const value = fields[index + 1] as Field;
    if (name !== '__proto__') object[name] = value;
    else
      Object.defineProperty(object, name, {
        value,
        enumerable: true,
        writable: true,
        configurable: true,
      });
  }
  return object;
}

function openEnvelope(ref: string, payload: Field, metaText: Field | undefined): Message {
  const meta = metaText === undefined ? undefined : checkMeta(parseJson(metaText, 'meta'));
  const data = meta?.bytes ? Buffer.from(payload) : parseJson(payload, 'payload');
  if (meta === undefined) return { id: ref, data, form: 'data' };
  const { replyTo: to, requestId } = meta;
  return {
    id: meta.id ?? ref,
    data,
    form: meta.packet ? 'packet' : 'data',
    key: meta.key,
    headers: meta.headers,
    expiresAt: meta.expiresAt,
    reply: to === undefined || requestId === undefined ? undefined : { to, requestId },
  };
}

const META_TYPES = new Map(
  Object.entries({
    id: 'string',
    key: 'string',
    headers: 'object',
    expiresAt: 'number',
    replyTo: 'string',
    requestId: 'string',
  }),
);

export function checkMeta(value: unknown): Meta {
  if (typeof value !== 'object' || value === null) throw undecodable('its meta is not an object');
  const meta = value as Record<string, unknown>;
  for (const name in meta) {
    const type = META_TYPES.get(name);
    // Other languages' JSON libraries write null for what is not set.
    if (meta[name] === null) meta[name] = undefined;
    if (type !== undefined && meta[name] !== undefined && typeof meta[name] !== type) {
      throw undecodable(`"${name}" in its meta is not of type ${type}`);
    }
  }
  return meta;
}

function parseJson(field: Field, part: string): unknown {
  try {
    if (typeof field === 'string') return parseExactly(field);
  } catch {
    // The parser's own message quotes the text, and payloads stay out of the log.
  }
  throw undecodable(`its ${part} is not valid JSON in UTF-8`);
}

function undecodable(reason: string): RedisMqError {
  return new RedisMqError('INVALID_MESSAGE', `The entry cannot be decoded: ${reason}.`);
}
