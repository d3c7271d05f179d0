import { batch } from './batch/index.js';
import { crashIsolation } from './crash-isolation/index.js';
import { deadLetters } from './dead-letters/index.js';
import { dedupe } from './dedupe/index.js';
import { delay } from './delay/index.js';
import type { Feature } from './feature.js';
import { idempotency } from './idempotency/index.js';
import { ordering } from './ordering/index.js';
import { rateLimit } from './rate-limit/index.js';
import { retry } from './retry/index.js';

/** Their hooks run in this order. */
export const FEATURES: readonly Feature[] = [
  retry,
  ordering,
  idempotency,
  rateLimit,
  crashIsolation,
  batch,
  deadLetters,
  dedupe,
  delay,
];
