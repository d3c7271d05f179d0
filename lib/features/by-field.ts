// What the options share that name a field of the payload in `by`.
import type { Tools } from '../consumer/hooks.js';
import { quote } from '../core/errors.js';
import type { Conflict } from './feature.js';

export function conflictsOfField(option: string, by: string | undefined): Conflict[] {
  const problem =
    'is read inside Redis, where the custom deserializer cannot run: use setKey() or setId()';
  return by === undefined ? [] : [{ with: 'deserializer', path: `${option}.by`, problem }];
}

/** Returns a function that logs, the first time, that a message lacked the field. */
export function missingFieldWarning(
  { settings, reporting }: Pick<Tools, 'settings' | 'reporting'>,
  option: string,
  by: string | undefined,
  fate: string,
): () => void {
  let hasWarned = false;
  return () => {
    if (hasWarned) return;
    hasWarned = true;
    reporting.log.write(
      'warn',
      `A message of ${quote(settings.pattern)} has no text, number or boolean at ` +
        `${quote(by ?? '')}, which "${option}.by" names. Such messages ${fate}.`,
    );
  };
}
