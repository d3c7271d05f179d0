import { invalidMessage } from '../../core/errors.js';
import { pushTuple, tupleOf } from '../../core/extensions.js';
import type { Need } from '../../core/needs.js';
import type { RedisMqRecordOptions } from '../../core/options.js';
import type { Producer } from '../../producer/producer.js';
import type { Feature } from '../feature.js';

type Timing = Pick<RedisMqRecordOptions, 'delayMs' | 'deliverAt'>;

const tuple = tupleOf('place', 'id', 'isNamed', 'delayMs', 'deliverAt');
const keys = { delayed: ':delayed' };
const constants = { 'features/delay/tuple': tuple, 'features/delay/keys': keys };
const hooks = { path: 'features/delay/hooks', constants };

const need = (what: string): Need => ({ what, capability: 'storage' });

/** Resolves to whether a delayed message with this id was waiting. */
export async function cancelDelayed(
  producer: Producer,
  pattern: string,
  id: string,
): Promise<boolean> {
  // A message that is still on its way would arrive after its own cancellation.
  await producer.confirmed(pattern, id);
  const reply = await producer.use(
    pattern,
    (publisher) => publisher.runScript?.('features/delay/cancel', [id]),
    need('cancel'),
  );
  return reply === 1;
}

/** A message waits in Redis until it is due, and only then joins its stream or list. */
export const delay: Feature = {
  // Any producer may delay, so every queue releases what is due.
  queue: () => ({ store: () => hooks }),

  publish: () => ({
    ...hooks,
    watches: keys.delayed,

    prepare(message, options, isRequest) {
      const { delayMs, deliverAt } = options;
      if ((delayMs ?? deliverAt) === undefined) return undefined;
      if (isRequest) {
        throw invalidMessage(
          'A request cannot be delayed, since its caller is waiting. Use emit().',
        );
      }
      (message.extras ??= {}).delay = options;
      message.dueAt = (now) => Math.max(deliverAt ?? 0, now + (delayMs ?? 0));
      return need(deliverAt === undefined ? 'setDelay' : 'setDeliverAt');
    },

    encode({ messages, ids, channel }) {
      const values: (string | number | boolean)[] = [];
      messages.forEach(({ extras, id }, index) => {
        if (extras?.delay === undefined) return;
        const { delayMs = 0, deliverAt = false } = extras.delay as Timing;
        pushTuple(values, tuple, {
          place: index + 1,
          id: ids[index] ?? '',
          isNamed: id !== undefined,
          delayMs,
          deliverAt,
        });
      });
      const hasUndelayed = values.length < messages.length * tuple.length;
      if (values.length === 0) return undefined;
      return { delay: { channel, hasUndelayed, sendersNow: Date.now(), values } };
    },
  }),

  admin: hooks,
};
