import { dataOf, deserialize } from '../core/message.js';
import type { Deserializer, Field, Message } from '../core/message.js';
import { decodeFields } from '../wire/envelope.js';
import type { RedisMqStoredMessage } from '../core/admin-types.js';

/** Gives a stored message as a handler of `pattern` would get it, or else as its bytes. */
export type Decode = (
  pattern: string,
  ref: string,
  fields: Field[],
) => Promise<RedisMqStoredMessage>;

export function decoderWith(deserializer: Deserializer | undefined): Decode {
  return async (pattern, ref, fields) => {
    let message: Message | undefined;
    const describe = (): Omit<RedisMqStoredMessage, 'data'> => ({
      id: message?.id ?? ref,
      headers: { ...message?.headers },
      ...(message?.key !== undefined && { key: message.key }),
    });
    try {
      message = decodeFields(ref, fields);
      const data = deserializer
        ? (await deserialize(message, pattern, deserializer)).data
        : dataOf(message);
      return { ...describe(), data };
    } catch {
      const raw = fields.map((field) => Buffer.from(field));
      return { ...describe(), data: raw, raw };
    }
  };
}
