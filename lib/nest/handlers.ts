import type { MessageHandler } from '@nestjs/microservices';
import { shortHash } from '../core/names.js';

/** A decorated method, as Nest hands it over. */
export interface Declared {
  pattern: unknown;
  call: MessageHandler;
  /** Its module, class and method. */
  name: string;
}

export interface Handler {
  call: MessageHandler;
  /** Tells it from the pattern's other handlers in every replica and release. */
  id: string;
}

/** Bundlers number the classes that share a name and minifiers deal out letters, anew at each build. */
const stemOf = (name: string): string => name.replace(/[\d_$]/g, '').replace(/\b\w{1,2}\b/g, '');

/**
 * A handler's id is made from its name. Where that could pass to a sibling, the id also depends on
 * the sibling, so that a release that changes either runs both again.
 */
export function identify(siblings: readonly Declared[]): Handler[] {
  return siblings.map((handler) => {
    const alike = siblings.filter(({ name }) => stemOf(name) === stemOf(handler.name));
    return {
      call: handler.call,
      id: shortHash(JSON.stringify([alike.map(({ name }) => name), alike.indexOf(handler)])),
    };
  });
}
