import type { QueuePart } from '../consumer/hooks.js';
import type { Schema } from '../core/checks.js';
import type { LuaHooks, PublishExtension } from '../core/extensions.js';

/** A feature's option, as one queue has been given it. */
export interface Given<Option> {
  /** From the decorators of the pattern's handlers. */
  value: Option | undefined;
  ofEachHandler: readonly (Option | undefined)[];
  ofServer: Option | undefined;
}

/** Another option, with which a feature's cannot be used. */
export interface Conflict {
  with: string;
  /** The option to name in the error, and the rest of its sentence. */
  path: string;
  problem: string;
}

export interface QueueFeature extends QueuePart {
  conflicts?: readonly Conflict[];
  /** It cannot give each request a reply of its own. */
  isForEventsOnly?: true;
}

/** Where an option may be given. */
export type Place = 'handler' | 'server' | 'client';

/** All that the rest of the code knows of a feature. */
export interface Feature<Option = unknown> {
  option?: { name: string; check: Schema<Option>; places: readonly Place[] };
  /** Its part in a queue, if it has one there. Throws if the option is impossible. */
  queue?(given: Given<Option>): QueueFeature | undefined;
  /** Its part in sending, given the client's option. */
  publish?(option: Option | undefined): PublishExtension;
  /** Its part in the admin's scripts. */
  admin?: LuaHooks;
}
