import * as is from '../../core/checks.js';
import type { Feature } from '../feature.js';
import { BatchRunner } from './runner.js';
import type { BatchOption } from './runner.js';

/** The handler gets an array of payloads. */
export const batch: Feature<BatchOption> = {
  option: {
    name: 'batch',
    check: is.shape({ size: is.wholeNumber(1, 10_000), waitMs: is.timerMs(0) }, ['size', 'waitMs']),
    places: ['handler'],
  },

  queue({ value, ofEachHandler }) {
    if (value === undefined) return undefined;
    if (ofEachHandler.includes(undefined)) {
      throw is.invalid('batch', "must be set on all of the pattern's handlers, or on none");
    }
    return {
      needs: [{ what: 'batch', capability: 'storage' }],
      isForEventsOnly: true,
      tune: () => ({ itemsPerCall: value.size, gatherMs: value.waitMs }),
      hooks(tools) {
        const runner = new BatchRunner(value, tools);
        return { runner, mayStart: (now) => runner.hasGathered(now), close: () => runner.close() };
      },
    };
  },
};
