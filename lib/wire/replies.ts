import type { Log } from '../core/log.js';
import type { IncomingReply, OutgoingReply } from '../core/message.js';

/** A reply as it travels; docs/wire-format.md describes it. */
export interface WireReply {
  requestId: string;
  from: string;
  index: number;
  packet: unknown;
  /** What was bytes and is now base64: the whole packet, or its response. */
  base64?: 'packet' | 'response';
}

export function encodeReply(
  { address, index, packet, isBase64 }: OutgoingReply,
  from: string,
): string {
  const head = `{"requestId":${JSON.stringify(String(address.requestId))},"from":${JSON.stringify(from)},"index":${index}`;
  if (typeof packet !== 'string') {
    return `${head},"base64":"packet","packet":"${packet.toString('base64')}"}`;
  }
  return `${head}${isBase64 ? ',"base64":"response"' : ''},"packet":${packet}}`;
}

export function decodeReply(reply: WireReply): IncomingReply {
  if (reply.base64 === 'packet') reply.packet = Buffer.from(reply.packet as string, 'base64');
  if (reply.base64 === 'response') {
    const packet = reply.packet as { response: unknown };
    packet.response = Buffer.from(packet.response as string, 'base64');
  }
  return reply;
}

export function reportUndecodable(log: Log): void {
  log.once('warn', 'Skipped replies that cannot be decoded.');
}
