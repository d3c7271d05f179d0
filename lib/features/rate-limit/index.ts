import { afterDeadline } from '../../consumer/verdicts.js';
import * as is from '../../core/checks.js';
import type { Feature } from '../feature.js';

const path = 'features/rate-limit/hooks';

/** At most so many starts in any period, for the whole group. */
export const rateLimit: Feature<{ max: number; perMs: number }> = {
  option: {
    name: 'rateLimit',
    check: is.shape({ max: is.wholeNumber(1, 1e9), perMs: is.spanMs(1) }, ['max', 'perMs']),
    places: ['handler'],
  },

  queue({ value }) {
    if (value === undefined) return undefined;
    const problem = 'cannot be combined with "rateLimit", which counts single starts';
    return {
      needs: [{ what: 'rateLimit', capability: 'storage' }],
      conflicts: [{ with: 'batch', path: 'batch', problem }],
      // A message is counted when it is fetched, so it has to start at once.
      tune: () => ({ prefetches: false }),
      store: () => ({ path, settings: { rateLimit: value }, seesEveryMessage: true }),
      hooks: () => ({
        screen: (job) => (job.delivery.mark('expired') === '' ? undefined : afterDeadline(job)),
      }),
    };
  },

  admin: { path },
};
