import { invalidMessage, quote } from '../core/errors.js';
import type { RedisMqRecordOptions } from '../core/options.js';
import { MAX_SPAN_MS } from '../core/timing.js';

/** Ids become part of key names. */
const MAX_ID_LENGTH = 256;

/** A later time is more likely a mistake in its unit. */
const LATEST_TIME = Date.UTC(2200, 0);

// A registered symbol, so that the ESM and CommonJS builds know each other's records.
const IS_RECORD = Symbol.for('nestjs-redis-mq.record');

/** A payload with options, made by {@link RedisMqRecordBuilder}. */
export class RedisMqRecord<Data = unknown> {
  /** @internal */
  readonly [IS_RECORD] = true;

  constructor(
    readonly data: Data,
    readonly options: Readonly<RedisMqRecordOptions>,
  ) {}
}

export const isRecord = (value: unknown): value is RedisMqRecord =>
  (value as Partial<RedisMqRecord> | null | undefined)?.[IS_RECORD] === true;

function toName(method: string, value: unknown): string {
  const isUsable =
    typeof value === 'bigint' || Number.isSafeInteger(value) || typeof value === 'string';
  const text = isUsable ? String(value) : '';
  if (text !== '' && !/\p{Surrogate}/u.test(text)) return text;
  throw invalidMessage(`${method}() needs text that is not empty, or a whole number below 2^53.`);
}

function toMs(method: string, value: unknown, least: number): number {
  const ms = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
  if (typeof ms === 'number' && ms >= least && ms <= MAX_SPAN_MS) return Math.ceil(ms);
  throw invalidMessage(`${method}() needs a number of milliseconds from ${least} up to 100 years.`);
}

/** Adds an id, key, headers, delay or TTL to a payload, for `emit`, `send` or `forward`. */
export class RedisMqRecordBuilder<Data = unknown> {
  private readonly options: RedisMqRecordOptions = {};

  constructor(private readonly data: Data) {}

  /** Names the message. A second `emit` with this id within `dedupeWindowMs` stores nothing. */
  setId(id: string | number | bigint): this {
    const text = toName('setId', id);
    if (text.length > MAX_ID_LENGTH)
      throw invalidMessage(`setId() takes up to ${MAX_ID_LENGTH} characters.`);
    return this.set({ id: text });
  }

  /** For an `ordered` handler, messages with the same key run one at a time, in publish order. */
  setKey(key: string | number | bigint): this {
    return this.set({ key: toName('setKey', key) });
  }

  /** Values become text; one that is `undefined` is left out. */
  setHeaders(headers: Record<string, string | number | boolean | undefined>): this {
    if (Object.prototype.toString.call(headers) !== '[object Object]') {
      throw invalidMessage('setHeaders() needs a plain object.');
    }
    const entries = Object.entries(headers).filter(([, value]) => value !== undefined);
    const [name] = entries.find(([, value]) => Object(value) === value) ?? [];
    if (name !== undefined)
      throw invalidMessage(`Header ${quote(name)} must be text, a number or a boolean.`);
    return this.set({
      headers: Object.fromEntries(entries.map(([key, value]) => [key, String(value)])),
    });
  }

  /** Delivers the message no sooner than `delayMs` after Redis has it. */
  setDelay(delayMs: number): this {
    return this.set({ delayMs: toMs('setDelay', delayMs, 0), deliverAt: undefined });
  }

  /** Delivers the message no sooner than `date` by Redis's clock; at once if that is past. */
  setDeliverAt(date: Date | number): this {
    const time = (Object(date) as Date).valueOf();
    if (!(typeof time === 'number' && time >= 0 && time <= LATEST_TIME)) {
      throw invalidMessage('setDeliverAt() needs a valid Date, or milliseconds since 1970.');
    }
    return this.set({ deliverAt: Math.ceil(time), delayMs: undefined });
  }

  /** Skips the message if it has not started within `ttlMs` of being due. */
  setTtl(ttlMs: number): this {
    return this.set({ ttlMs: toMs('setTtl', ttlMs, 1) });
  }

  /**
   * Stores the payload with no envelope, for readers in other languages: an object as the fields of a
   * stream entry, or a string as a bare list element or channel message.
   */
  setFlat(isFlat = true): this {
    return this.set({ isFlat });
  }

  build(): RedisMqRecord<Data> {
    return new RedisMqRecord(this.data, { ...this.options });
  }

  private set(options: RedisMqRecordOptions): this {
    Object.assign(this.options, options);
    return this;
  }
}
