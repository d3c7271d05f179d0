// What a feature adds to a store.
import type { Events } from './events.js';
import type { Outgoing } from './message.js';
import type { Need } from './needs.js';
import type { RedisMqRecordOptions } from './options.js';

/** A Lua file that returns a table of hooks. */
export interface LuaHooks {
  /** Under lib/, without the extension. */
  path: string;
  /** Modules of constants that it requires, by their name. */
  constants?: Record<string, object>;
  /** In sending: the end of a key's name. While that key exists, its hooks see even a part with no `extras`. */
  watches?: string;
}

/** A feature's part in the scripts of one queue. */
export interface QueueExtension extends LuaHooks {
  /** Its hooks find these under the same names in `group.settings`. */
  settings?: Record<string, unknown>;
  /** No message may pass by its hooks, so an idle consumer waits without taking any. */
  seesEveryMessage?: true;
  /** What it writes must be one step with the ACK, so no ACK may pass by the script. */
  writesWithAcks?: true;
  /** Called when its hooks have reported the incident of that name. */
  incidents?: Record<string, (helperKeyPrefix: string) => void>;
}

/** One pattern's part of a batch, on its way into the script that stores it. */
export interface PublishedPart {
  pattern: string;
  /** Where the pattern's consumers hear notices. */
  channel: string;
  messages: readonly Outgoing[];
  /** Has a hole wherever Redis gives the id. */
  ids: readonly string[];
}

/** A feature's part in sending. */
export interface PublishExtension extends LuaHooks {
  /** Puts what a record asks of it in the message's `extras`. Throws if that is impossible. */
  prepare(message: Outgoing, options: RedisMqRecordOptions, isRequest: boolean): Need | undefined;
  /** What to add to its hooks' `extras`, for a part in which some message has any. */
  encode(part: PublishedPart): Record<string, unknown> | undefined;
  /** Called for each message that a hook has skipped. */
  onSkipped?(pattern: string, id: string, events: Events): void;
}

export interface Tuple<Field extends string> {
  names: readonly Field[];
  /** Each field's place, from 1, as Lua counts. */
  field: Record<Field, number>;
  length: number;
}

/** For values that travel in one flat array. */
export function tupleOf<const Field extends string>(...names: Field[]): Tuple<Field> {
  const field = Object.fromEntries(names.map((name, index) => [name, index + 1]));
  return { names, field: field as Record<Field, number>, length: names.length };
}

/** Appends one tuple to `values`. */
export function pushTuple<Field extends string, Value>(
  values: Value[],
  tuple: Tuple<Field>,
  given: Record<Field, Value>,
): void {
  for (const name of tuple.names) values.push(given[name]);
}
