import * as is from '../../core/checks.js';
import { pushTuple, tupleOf } from '../../core/extensions.js';
import type { Outgoing } from '../../core/message.js';
import { MAX_ARGUMENTS } from '../../core/mode.js';
import type { Need } from '../../core/needs.js';
import type { Producer } from '../../producer/producer.js';
import type { Feature } from '../feature.js';

const DEFAULT_WINDOW_MS = 3_600_000;
const NEED: Need = { what: 'setId', capability: 'storage' };

const tuple = tupleOf('place', 'id', 'windowMs');
const hooks = { path: 'features/dedupe/hooks', constants: { 'features/dedupe/tuple': tuple } };

/** For this long, another message with the same id stores nothing. */
export function suppressRepeats(message: Outgoing, windowMs: number): void {
  (message.extras ??= {}).dedupeMs = windowMs;
}

/** Ends the windows of these ids after `inMs`. */
export async function shortenWindows(
  producer: Producer,
  pattern: string,
  ids: readonly string[],
  inMs: number,
): Promise<void> {
  for (let first = 0; first < ids.length; first += MAX_ARGUMENTS) {
    const args = [String(inMs), ...ids.slice(first, first + MAX_ARGUMENTS)];
    await producer.use(pattern, (publisher) =>
      publisher.runScript?.('features/dedupe/expire', args),
    );
  }
}

/** A repeated `setId` stores nothing. */
export const dedupe: Feature<number> = {
  option: { name: 'dedupeWindowMs', check: is.spanMs(1), places: ['client'] },

  publish: (windowMs = DEFAULT_WINDOW_MS) => ({
    ...hooks,

    prepare(message, { id }, isRequest) {
      // A repeated request is not dropped, because its caller would get no reply.
      if (id === undefined || isRequest) return undefined;
      suppressRepeats(message, windowMs);
      return NEED;
    },

    encode({ messages, ids }) {
      const values: (string | number)[] = [];
      messages.forEach(({ extras }, index) => {
        const ms = extras?.dedupeMs as number | undefined;
        if (ms !== undefined)
          pushTuple(values, tuple, { place: index + 1, id: ids[index] ?? '', windowMs: ms });
      });
      return values.length > 0 ? { dedupe: values } : undefined;
    },

    onSkipped: (pattern, id, events) => events.emit('duplicate', { pattern, id }),
  }),

  admin: hooks,
};
