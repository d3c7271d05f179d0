// What the scripts and their callers have to agree on. Lua reads these by `require('protocol')`.
import { tupleOf } from '../core/extensions.js';
import type { Fetched, UpkeepReport } from '../core/queue.js';
import { WATCHABLE } from '../redis/presence.js';
import { KEY_TYPE } from '../wire/keys.js';

/**
 * A Change. `count` and `lastRef` are its own; `error` is a place among the request's errors, from 1.
 * A field that a kind of verdict lacks is 0. Objects would take several times as long to decode.
 */
export const CHANGE = tupleOf(
  'ref',
  'lane',
  'release',
  'kind',
  'count',
  'lastRef',
  'failures',
  'crashes',
  'delayMs',
  'id',
  'error',
);

/** The first arguments of publish.lua. */
export const PUBLISH = tupleOf(
  'producer',
  // The batch's number, and that of the batch it must follow or 0.
  'sequence',
  'after',
  'receiptField',
  'keepReceiptMs',
  // A character for each message; see FORM.
  'forms',
  // JSON for the features' hooks, or ''.
  'extras',
  // The last deadline of the batch's requests, or '' if it has none.
  'requestDeadline',
  // On a stream, the places of each unbroken run of requests, such as "1-64,70-70".
  'requestRuns',
  // What witness.ts expects of the clock, as JSON, or ''.
  'witness',
  // The size of the batch's largest message if that is over `largeBytes`, or ''.
  'largest',
  // Not '' if this connection has yet to store a batch of this producer.
  'isResuming',
);

/** Which values a message has. An envelope's field names are added in Redis, as each argument costs time. */
export const FORM = {
  payload: 'p',
  payloadAndMeta: 'm',
  element: 'e',
  /** The number of names and values, and then those. */
  fields: 'f',
} as const;

export const PROTOCOL = {
  keyType: KEY_TYPE,
  change: CHANGE.field,
  changeLength: CHANGE.length,
  publish: PUBLISH.field,
  publishLength: PUBLISH.length,
  form: Object.fromEntries(Object.entries(FORM).map(([name, form]) => [name, form.charCodeAt(0)])),
  /** In a receipt, in place of the id of a message that a feature did not store. */
  skipped: 'skipped',
  /** The fields of a group's state, as the stored format spells them. */
  state: {
    paused: 'paused',
    records: 'lined',
    completed: 'completed',
    expired: 'expired',
    epoch: 'epoch',
    /** While an admin clears the lanes after a seek: the steady time at which that hold lapses. */
    seekingUntil: 'seekingUntil',
    overdraft: 'overdraft',
    errorsOverdraft: 'errorsOverdraft',
  },
  /** The fields of a pattern's info. */
  info: {
    isOurs: 'written',
    isForeign: 'foreign',
    removedAt: 'removedAt',
    largest: 'largest',
    clockOffset: 'clockOffset',
    clockMark: 'clockMark',
  },
  /** For how long a step of a seek keeps consumers from the stream. */
  seekHoldMs: 10_000,
  /** A group whose overdraft is spent takes new messages only while it stores fewer than this. */
  probes: 32,
  watchable: WATCHABLE,
  /** Readers are told of messages larger than this. */
  largeBytes: 128 * 1024,
  /** Clocks may disagree by this much before one of them has stepped. */
  clockToleranceMs: 1000,
  /** What one of the admin's scripts may read and still be over in a few milliseconds. */
  adminStepBytes: 512 * 1024,
} as const;

/** The first argument of each script on a group. A consumer adds its name and settings; see queue.ts. */
export interface GroupSpec {
  name: string | undefined;
  groupBase: string;
  channel: string;
  presencePrefix: string;
}

/** How often each thing happened that the consumer may want to log. */
export type Incidents = Partial<Record<string, number>>;

/** The steady time that a script saw; see clock.lua. */
export interface ClockReading {
  time: number;
  offset: number;
  /** It is later than the witness expected, so the script went by the witness. */
  isDoubtful?: true;
  hasStepped?: true;
}

export interface PublishSummary {
  /** Redis had no receipt of this producer. */
  isFirst: boolean;
  /** Later batches on this connection need not say `isResuming`. */
  hasResumed: boolean;
  clock?: ClockReading;
}

export interface ExchangeSummary {
  clock?: ClockReading;
  refused?: string[];
  count?: number;
  bytes?: number;
  state?: Fetched['state'];
  wakeInMs?: number;
  /** Each with a word for every message, separated by spaces. */
  marks?: Record<string, string>;
  cursor?: string;
  incidents?: Incidents;
}

export interface UpkeepSummary extends Partial<UpkeepReport> {
  clock?: ClockReading;
  /** The end of the lease of each peer that holds something. */
  holders?: Record<string, number>;
  /** When a suspicion against one of them can be confirmed. */
  confirmInMs?: number;
  /** When more keys expire. */
  sweepInMs?: number;
  /** Whether this consumer's name sorts first, which gives it the chores that one can do for all. */
  isFirstMember?: boolean;
  hasRecords?: boolean;
  /** The group counts records in lanes, but names no lane. */
  isAdrift?: boolean;
  isFull?: boolean;
  hasRequests?: boolean;
  claimFrom?: string;
  cursor?: string;
  incidents?: Incidents;
}
