import slotOf from 'cluster-key-slot';
import { LAYOUT } from './layout.js';

/** What TYPE says of a pattern's key in each mode that has one. */
export const KEY_TYPE = { streams: 'stream', list: 'list' } as const;

export const modeOfKeyType = (type: string): string | undefined =>
  Object.entries(KEY_TYPE).find(([, keyType]) => keyType === type)?.[0];

/** Escapes the separator, so that no pattern or group name can spell another's key. */
const escape = (text: string): string =>
  text.replace(/[%:]/g, (character) => (character === '%' ? '%25' : '%3A'));

const tagsBySlot: string[] = [];
let nextTag = 0;

function anyTagInSlot(slot: number): string {
  for (;;) {
    const known = tagsBySlot[slot];
    if (known !== undefined) return known;
    const tag = (nextTag++).toString(36);
    tagsBySlot[slotOf(tag)] ??= tag;
  }
}

/** What Redis Enterprise's standard hashing takes for the tag. */
const lastTagOf = (key: string): string | undefined => /.*\{(.*)\}/s.exec(key)?.[1];

/** The names of the transport's keys and channels; docs/wire-format.md lists them. */
export class Keys {
  /**
   * Whether Redis takes a key's slot from its last hash tag, not its first. It is set on connecting,
   * and changes only the names that such a Redis would put in the wrong slot.
   */
  countsLastTag = false;
  private readonly channelBase: string;

  /** Channels ignore the database number, so theirs have to carry it. */
  constructor(
    private readonly prefix: string,
    database: number,
  ) {
    this.channelBase = `${prefix}mq:${database}`;
  }

  /** The pattern's stream or list. */
  queue(pattern: string): string {
    return this.prefix + pattern;
  }

  /** The start of all of the pattern's helper keys, which puts them in the slot of its queue. */
  base(pattern: string): string {
    const queue = this.queue(pattern);
    if (!/[{}]/.test(queue)) return `${this.prefix}mq:{${queue}}`;
    const tag = /^[^{]*\{([^}]+)\}/.exec(queue)?.[1] ?? anyTagInSlot(slotOf(queue));
    const base = `${this.prefix}mq:{${tag}}${escape(pattern)}`;
    if (!this.countsLastTag) return base;
    const lastTag = lastTagOf(queue) ?? tag;
    return lastTagOf(base) === lastTag ? base : `${base}{${lastTag}}`;
  }

  /** What has to follow a name with a "}" in it, for a key that holds it to stay in the pattern's slot. */
  closingTag(pattern: string): string {
    return this.countsLastTag ? `{${lastTagOf(this.base(pattern)) ?? ''}}` : '';
  }

  groupBase(pattern: string, group: string): string {
    const end = group.includes('}') ? this.closingTag(pattern) : '';
    return this.base(pattern) + LAYOUT.group + escape(group) + end;
  }

  /** Keys that share their first tag and not their last. There are enough to span any two shards. */
  get tagProbes(): string[] {
    return Array.from({ length: 16 }, (_, index) => `${this.prefix}mq:{probe}{${index}}`);
  }

  /** Keys that share no tag. */
  get slotProbes(): string[] {
    return Array.from({ length: 16 }, (_, index) => `${this.prefix}mq:{probe-${index}}`);
  }

  mode(pattern: string): string {
    return this.base(pattern) + LAYOUT.mode;
  }

  /** The set of all patterns, which spares the admin a scan of the keyspace. */
  get registry(): string {
    return `${this.prefix}mq:patterns`;
  }

  /** Where a pattern's stored requests are listed until they are removed. */
  requests(pattern: string): string {
    return this.base(pattern) + LAYOUT.requests;
  }

  /** The patterns that have such a list. */
  get requestedPatterns(): string {
    return `${this.prefix}mq:requested`;
  }

  inbox(client: string): string {
    return this.queue(`mq:inbox:${client}`);
  }

  /** Where a client keeps the replies that are on their way to it; it shares the inbox's slot. */
  takenReplies(client: string, serial: number): string {
    return `${this.base(`mq:inbox:${client}`)}:taken:${serial}`;
  }

  /** A stream whose only use is to end a blocked read; it shares the slot of `pattern`. */
  wakeKey(pattern: string, name: string): string {
    return `${this.base(pattern)}:bell:${name}`;
  }

  notices(pattern: string): string {
    return `${this.channelBase}:notices:${pattern}`;
  }

  /** Where a group's processes say that they hold messages. */
  busy(group: string): string {
    return `${this.channelBase}:busy:${group}`;
  }

  presence(consumer: string): string {
    return `${this.channelBase}:alive:${consumer}`;
  }
}
