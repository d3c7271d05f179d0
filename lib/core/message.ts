import { messageOf, RedisMqError } from './errors.js';
import { noJsonForm, parseExactly, refuseOpaque } from './json.js';

export type Headers = Record<string, string>;

/** A stored value: text where it is valid UTF-8, bytes otherwise. */
export type Field = string | Buffer;

/** Longer text waits as bytes, which the garbage collector does not have to copy. */
export const LONG_FIELD = 1024;

/** Where the answer to a request goes. */
export interface ReplyAddress {
  /** The caller's inbox; for Pub/Sub, its reply channel. */
  to: string;
  requestId: string | number;
  /** Set for Nest's own Redis client, which misreads a reply that has any extra key. */
  isPlain?: boolean;
}

/** A message on its way to Redis. */
export interface Outgoing {
  /** JSON text or bytes; with `isFlat`, the bare value or the names and values of the fields. */
  body: Field | Field[];
  bytes: number;
  isFlat?: boolean | undefined;
  /** The payload was given as bytes. Any other is JSON, though its body may be bytes too. */
  isBinary?: boolean | undefined;
  /** The body is a custom serializer's whole packet rather than just the data. */
  isPacket?: boolean | undefined;
  id?: string | undefined;
  key?: string | undefined;
  headers?: Headers | undefined;
  /** What features have noted for their own hooks. */
  extras?: Record<string, unknown> | undefined;
  /** Set if it is not due at once. Both times are on Redis's clock. */
  dueAt?: ((now: number) => number) | undefined;
  /** Counted from when the message is due. */
  ttlMs?: number | undefined;
  /** `deadline` is on the clock of `performance.now()`. */
  request?: { id: string; deadline: number } | undefined;
}

/** A message as it was read from Redis. */
export interface Message {
  id: string;
  data: unknown;
  /** What `data` is: our payload, a serializer's packet, or another producer's text or bytes. */
  form: 'data' | 'packet' | 'foreign' | 'foreign-bytes';
  key?: string | undefined;
  headers?: Headers | undefined;
  /** On Redis's clock. */
  expiresAt?: number | undefined;
  reply?: ReplyAddress | undefined;
  channel?: string | undefined;
}

/** One value, error or completion for the caller of a request. */
export interface OutgoingReply {
  address: ReplyAddress;
  /** The request's stored copy. */
  ref: string;
  /** Its place among the replies to the request, from 0. */
  index: number;
  /** Nest's write packet as JSON text, or a serializer's bytes. */
  packet: Field;
  /** The packet's `response` was a Buffer and is now base64. */
  isBase64: boolean;
  /** On Redis's clock. */
  expiresAt: number;
}

export interface IncomingReply {
  /** Absent where only the packet holds it, and a deserializer has to find it. */
  requestId?: string | undefined;
  /** Who answered, and the reply's index. Nest's own Redis server says neither. */
  from?: string | undefined;
  index?: number | undefined;
  packet: unknown;
}

export const byteLength = (field: Field): number =>
  typeof field === 'string' ? Buffer.byteLength(field) : field.length;

/** Valid JSON that is stored as it was written, so that no number in it is rounded or respelt. */
export class JsonText {
  constructor(readonly text: string) {}
}

/** A Buffer stays bytes; all else becomes JSON. Throws if that would lose content. */
export function toBody(value: unknown): Field {
  const body = toUncheckedBody(value);
  if (typeof body === 'string') refuseOpaque(value, body);
  return body;
}

export function toUncheckedBody(value: unknown): Field {
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (value instanceof JsonText) return value.text;
  let json: string | undefined;
  try {
    json = JSON.stringify(value);
  } catch (error) {
    const reason = messageOf(error).split('\n', 1).join();
    throw new RedisMqError(
      'INVALID_MESSAGE',
      `The payload cannot be written as JSON (${reason}). Send a BigInt as a string, and remove cycles.`,
      error,
    );
  }
  if ((json as string | undefined) !== undefined) return json;
  throw noJsonForm(Object.prototype.toString.call(value).slice(8, -1));
}

/** What Nest's own Redis transport gives a deserializer. */
export function jsonOrText(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

/** The payload as a handler gets it when there is no deserializer. */
export function dataOf({ data, form }: Message): unknown {
  if (form === 'data' || form === 'foreign') return data;
  if (form === 'packet') {
    // As with Nest's default deserializer, anything but a packet is the data itself.
    const packet = Object(data) as { pattern?: unknown; data?: unknown };
    return packet.pattern === undefined && packet.data === undefined ? data : packet.data;
  }
  throw new RedisMqError(
    'INVALID_MESSAGE',
    'The entry cannot be decoded: it is not UTF-8 text. To read binary entries, set a "deserializer".',
  );
}

/** What a deserializer gets: the serializer's output, Nest's packet if there was none, or another's data. */
function packetOf({ data, form, headers, reply, channel }: Message, pattern: string): unknown {
  if (form === 'data') return { pattern, data, id: reply?.requestId, metadata: headers };
  return form === 'foreign' && channel !== undefined ? jsonOrText(data as string) : data;
}

export interface Deserializer {
  deserialize(value: unknown, options: object): unknown;
}

/** Gives the packet that a deserializer makes of the message, and adds its metadata to the headers. */
export async function deserialize(
  message: Message,
  pattern: string,
  deserializer: Deserializer,
): Promise<{ data: unknown; id?: string }> {
  const { headers, channel = pattern } = message;
  const packet = (await deserializer.deserialize(packetOf(message, pattern), { channel })) as {
    data: unknown;
    metadata?: Headers;
  };
  if (packet.metadata) message.headers = { ...packet.metadata, ...headers };
  return packet;
}

export function tooLarge(bytes: number, limit: number): RedisMqError {
  return new RedisMqError(
    'MESSAGE_TOO_LARGE',
    `The message has ${bytes} bytes, and "maxMessageBytes" is ${limit}. ` +
      'Store the content elsewhere and send a reference, or raise the limit on both sides.',
  );
}
