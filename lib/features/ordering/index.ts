import * as is from '../../core/checks.js';
import { conflictsOfField, missingFieldWarning } from '../by-field.js';
import type { Feature } from '../feature.js';

const check = is.flagOr(is.shape({ by: is.name }, ['by']));

/** Messages with the same key run one at a time, in publish order. Each key gets a lane. */
export const ordering: Feature<{ by?: string } | undefined> = {
  option: { name: 'ordered', check, places: ['handler'] },

  queue({ value }) {
    if (value === undefined) return undefined;
    const { by } = value;
    return {
      needs: by === undefined ? [] : [{ what: 'ordered.by', capability: 'keys' }],
      conflicts: conflictsOfField('ordered', by),
      tune: (offers) => ({
        isExclusive: true,
        // Lanes are no part of the pending list.
        maxPending: Infinity,
        // In a mode that has no keys, order is one handler at a time.
        ...(!offers.includes('keys') && { concurrency: 1 }),
      }),
      store: (tools) => ({
        path: 'features/ordering/hooks',
        settings: { ordering: { by } },
        seesEveryMessage: true,
        incidents: { lacksOrderedBy: missingFieldWarning(tools, 'ordered', by, 'share one key') },
      }),
    };
  },
};
