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

/** The names of the transport's keys and channels; docs/wire-format.md lists them. */
export class Keys {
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
    return `${this.prefix}mq:{${tag}}${escape(pattern)}`;
  }

  groupBase(pattern: string, group: string): string {
    return this.base(pattern) + LAYOUT.group + escape(group);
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

  presence(consumer: string): string {
    return `${this.channelBase}:alive:${consumer}`;
  }
}
