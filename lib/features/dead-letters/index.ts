import { logMessage } from '../../consumer/reporter.js';
import { quote } from '../../core/errors.js';
import type { Feature } from '../feature.js';

const path = 'features/dead-letters/hooks';

/** A message that has failed for good is kept, until someone replays or discards it. */
export const deadLetters: Feature = {
  queue: () => ({
    store: ({ settings, reporting }) => ({
      path,
      incidents: {
        deadLetterRefused: (helperKeyPrefix) =>
          reporting.log.once(
            'error',
            `Redis refused a dead letter of ${quote(settings.pattern)}, so the message stays owed. ` +
              `Check that nothing else uses keys that start with ${quote(helperKeyPrefix)}.`,
          ),
      },
    }),

    hooks: ({ settings: { pattern, group }, reporting: { log, events } }) => ({
      onVerdict(job, verdict) {
        if (verdict.kind !== 'failed') return;
        const { id, failures: attempt, error } = verdict;
        job.afterSettling(() => {
          logMessage(
            log,
            'error',
            { pattern, id, error: () => error },
            `is now a dead letter of group ${quote(group)}`,
          );
          events.emit('deadLetter', { pattern, group, id, attempt, error });
        });
      },
    }),
  }),

  admin: { path },
};
