import { jsonOrText } from '../core/message.js';
import type { Field, IncomingReply, Message, Outgoing } from '../core/message.js';
import { checkMeta, MARKER } from '../wire/envelope.js';
import type { Meta } from '../wire/envelope.js';
import { decodeReply } from '../wire/replies.js';
import type { WireReply } from '../wire/replies.js';

// The packets of Nest's own Redis transport. What Nest has no place for goes under our marker, a key
// that Nest ignores.

export const replyChannelOf = (channel: string): string => `${channel}.reply`;

export function encodePacket(patternJson: string, message: Outgoing, meta: Meta): Field {
  const body = message.body as Field;
  if (message.isFlat || message.isPacket) return body;
  const data = message.isBinary ? `"${body.toString('base64')}"` : body.toString();
  const { id, key, expiresAt, bytes, headers, requestId } = meta;
  const ours = JSON.stringify({ id, key, expiresAt, bytes });
  const request = requestId === undefined ? '' : `,"id":${JSON.stringify(requestId)}`;
  const metadata = headers ? `,"metadata":${JSON.stringify(headers)}` : '';
  return `{"pattern":${patternJson},"data":${data}${request}${metadata},"${MARKER}":${ours}}`;
}

/** A packet's size as its producer counted it: without the pattern, and before base64. */
export function contentBytes(field: Field, bytes: number, channel: string): number {
  if (typeof field !== 'string' || !field.startsWith('{"pattern":')) return bytes;
  const content = Math.max(bytes - channel.length, 0);
  return field.endsWith('"bytes":true}}') ? Math.ceil(content * 0.75) : content;
}

type Json = Record<string, unknown>;

function parseObject(field: Field): Json | undefined {
  if (typeof field !== 'string' || !field.startsWith('{')) return undefined;
  const value = jsonOrText(field);
  return typeof value === 'object' ? (value as Json) : undefined;
}

/** A glob such as "order.*" also matches the channels that carry replies. */
export function isReply(field: Field, channel: string): boolean {
  if (!channel.endsWith('.reply')) return false;
  const packet = parseObject(field);
  return packet !== undefined && !('pattern' in packet) && ('id' in packet || MARKER in packet);
}

export function decodePacket(ref: string, field: Field, channel: string): Message {
  const packet = parseObject(field);
  if (packet === undefined || !('pattern' in packet && 'data' in packet)) {
    const form = typeof field === 'string' ? 'foreign' : 'foreign-bytes';
    return { id: ref, data: field, form, channel };
  }
  const ours = packet[MARKER];
  const meta = checkMeta(ours ?? {});
  const { id: requestId, metadata } = packet;
  const isRequest = typeof requestId === 'string' || typeof requestId === 'number';
  return {
    id: meta.id ?? ref,
    data: ours ? (meta.bytes ? Buffer.from(String(packet.data), 'base64') : packet.data) : packet,
    form: ours ? 'data' : 'packet',
    key: meta.key,
    headers: metadata === undefined ? undefined : checkMeta({ headers: metadata }).headers,
    expiresAt: meta.expiresAt,
    reply: isRequest ? { to: replyChannelOf(channel), requestId, isPlain: !ours } : undefined,
    channel,
  };
}

/** Our replies to our own client say who answered; any other is Nest's plain packet. */
export function decodeReplies(field: Field): IncomingReply[] {
  const packet = parseObject(field);
  const ours = packet?.[MARKER];
  return Array.isArray(ours)
    ? (ours as WireReply[]).map(decodeReply)
    : [{ packet: packet ?? (typeof field === 'string' ? jsonOrText(field) : field) }];
}
