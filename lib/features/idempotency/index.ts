import * as is from '../../core/checks.js';
import { conflictsOfField, missingFieldWarning } from '../by-field.js';
import type { Feature } from '../feature.js';
import { Identities, screenCopies } from './identities.js';

const DEFAULT_WINDOW_MS = 24 * 3_600_000;
const locks = { path: 'features/idempotency/locks' };

/** What the group has finished is not run again, and two copies never run at once. */
export const idempotency: Feature<{ by?: string; windowMs?: number } | undefined> = {
  option: {
    name: 'idempotent',
    check: is.flagOr(is.shape({ by: is.name, windowMs: is.spanMs(1) })),
    places: ['handler'],
  },

  queue({ value }) {
    if (value === undefined) return { store: () => locks };
    const { by, windowMs = DEFAULT_WINDOW_MS } = value;
    return {
      needs: [{ what: 'idempotent', capability: 'storage' }],
      conflicts: conflictsOfField('idempotent', by),
      isForEventsOnly: true,
      tune: () => ({ isExclusive: true }),
      store: (tools) => ({
        path: 'features/idempotency/hooks',
        settings: { idempotency: { by, windowMs, hasSiblings: tools.settings.hasSiblings } },
        seesEveryMessage: true,
        writesWithAcks: true,
        incidents: {
          lacksIdempotentBy: missingFieldWarning(tools, 'idempotent', by, 'go by their id'),
        },
      }),
      hooks: () => ({ skip: screenCopies, completion: new Identities() }),
    };
  },

  admin: locks,
};
