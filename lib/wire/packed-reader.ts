import { isUtf8 } from 'node:buffer';
import { LONG_FIELD } from '../core/message.js';
import type { Field } from '../core/message.js';
import { MARKER } from './envelope.js';

function spells(buffer: Buffer, start: number, end: number, ascii: string): boolean {
  if (end - start !== ascii.length) return false;
  for (let index = 0; index < ascii.length; index++) {
    if (buffer[start + index] !== ascii.charCodeAt(index)) return false;
  }
  return true;
}

/** Text where the bytes are valid UTF-8, and a copy of them otherwise, so that nothing is lost. */
export function toField(buffer: Buffer, start = 0, end = buffer.length): Field {
  // Nearly every entry has these, and comparing them is much cheaper than decoding.
  if (spells(buffer, start, end, MARKER)) return MARKER;
  if (spells(buffer, start, end, 'meta')) return 'meta';
  const text = buffer.toString('utf8', start, end);
  if (!text.includes('\uFFFD')) return text;
  const bytes = buffer.subarray(start, end);
  return isUtf8(bytes) ? text : Buffer.from(bytes);
}

/** As `toField`, but a long value stays bytes: those are outside the heap, where waiting costs nothing. */
export const toLazyField = (buffer: Buffer, start = 0, end = buffer.length): Field =>
  end - start > LONG_FIELD ? buffer.subarray(start, end) : toField(buffer, start, end);

/**
 * Reads what our scripts write with cmsgpack: one string is much cheaper to return and parse than a
 * nested reply. MessagePack libraries do not fit, since cmsgpack marks binary values as text.
 */
export class PackedReader {
  /** The size of the last value that `field` read. */
  lastBytes = 0;
  private offset = 0;

  constructor(private readonly buffer: Buffer) {}

  get isAtEnd(): boolean {
    return this.offset >= this.buffer.length;
  }

  get isAtArray(): boolean {
    const type = this.buffer[this.offset] ?? 0;
    return (type >= 0x90 && type < 0xa0) || type === 0xdc || type === 0xdd;
  }

  arrayLength(): number {
    const type = this.unsigned(1);
    return type < 0xa0 ? type & 0x0f : this.unsigned(type === 0xdc ? 2 : 4);
  }

  stringLength(): number {
    const type = this.unsigned(1);
    return type < 0xc0 ? type & 0x1f : this.unsigned(1 << (type - 0xd9));
  }

  field(read = toField): Field {
    this.lastBytes = this.stringLength();
    const start = this.offset;
    this.offset += this.lastBytes;
    return read(this.buffer, start, this.offset);
  }

  text(): string {
    return this.field().toString();
  }

  /** A whole number that is not negative. */
  count(): number {
    const type = this.unsigned(1);
    if (type < 0x80) return type;
    if (type < 0xcf) return this.unsigned(1 << (type - 0xcc));
    return this.unsigned(4) * 2 ** 32 + this.unsigned(4);
  }

  private unsigned(bytes: number): number {
    const value =
      bytes === 1 ? this.buffer[this.offset] : this.buffer.readUIntBE(this.offset, bytes);
    this.offset += bytes;
    return value ?? 0;
  }
}
