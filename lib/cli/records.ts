import { messageOf } from '../core/errors.js';
import { quoteNumbers } from '../core/json.js';
import { JsonText } from '../core/message.js';
import type { Outgoing } from '../core/message.js';
import type { RedisMqMode } from '../core/options.js';
import { clientSettings } from '../setup/settings.js';
import { encode } from '../producer/encoding.js';
import { RedisMqRecordBuilder } from '../producer/record.js';
import { checkFlat } from '../wire/envelope.js';
import { Failure } from './failure.js';
import type { Payload } from './json-lines.js';

export interface RecordFlags {
  key?: string;
  header?: [string, string][];
  id?: string;
  delay?: number;
  ttl?: number;
  flat?: true;
}

export function recordOf(
  text: string,
  { id, key, header, delay, ttl, flat }: RecordFlags,
): unknown {
  const builder = new RedisMqRecordBuilder(dataOf(text, flat === true));
  if (id !== undefined) builder.setId(id);
  if (key !== undefined) builder.setKey(key);
  if (header) builder.setHeaders(Object.fromEntries(header));
  if (delay !== undefined) builder.setDelay(delay);
  if (ttl !== undefined) builder.setTtl(ttl);
  if (flat) builder.setFlat();
  return builder.build();
}

function dataOf(text: string, isFlat: boolean): unknown {
  // The client refuses null, but does not look inside a JsonText.
  if (text === 'null') return null;
  // A flat value is text anyway, and as text a number keeps its spelling.
  return isFlat ? JSON.parse(quoteNumbers(text, () => true)) : new JsonText(text);
}

/** Throws what the client would throw for any of the payloads, while none has been sent yet. */
export function checkRecords(payloads: Payload[], flags: RecordFlags, mode: RedisMqMode): void {
  if (flags.id !== undefined && payloads.length > 1) {
    throw new Failure(
      'usage',
      `--id names one message, and there are ${payloads.length} here: ` +
        'all but the first would be dropped as repeats.',
    );
  }
  const settings = clientSettings({});
  const encoded = (text: string): Outgoing =>
    encode({ pattern: '', data: recordOf(text, flags) }, settings).message;
  // First with a payload that is fine, so that a fault in the flags is not blamed on a line.
  encoded('0');
  for (const { text, line } of payloads) {
    try {
      const { body, isFlat } = encoded(text);
      // A mode checks this too, but only when the messages before this one have left.
      if (isFlat) checkFlat(body, mode, '--flat');
    } catch (error) {
      if (payloads.length === 1) throw error;
      throw new Failure('usage', `Line ${line}: ${messageOf(error)}`);
    }
  }
}
