// What the scripts and their callers have to agree on. Lua reads these by `require('protocol')`.
import { tupleOf } from '../core/extensions.js';
import type { Fetched, UpkeepReport } from '../core/queue.js';
import { KEY_TYPE } from '../wire/keys.js';

/**
 * A Change. `count` is the Change's own; `error` is a place among the request's errors, from 1.
 * A field that a kind of verdict lacks is 0. Objects would take several times as long to decode.
 */
export const CHANGE = tupleOf(
  'ref',
  'lane',
  'release',
  'kind',
  'count',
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
  },
  /** The fields of a pattern's info. */
  info: { isOurs: 'written', isForeign: 'foreign', removedAt: 'removedAt' },
  /** What one of the admin's scripts may read and still be over in a few milliseconds. */
  adminStepBytes: 512 * 1024,
} as const;

/** The first argument of each script on a group. A consumer adds its name and settings; see queue.ts. */
export interface GroupSpec {
  name: string | undefined;
  groupBase: string;
  channel: string;
}

/** How often each thing happened that the consumer may want to log. */
export type Incidents = Partial<Record<string, number>>;

export interface ExchangeSummary {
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
  isFull?: boolean;
  hasRequests?: boolean;
  claimFrom?: string;
  cursor?: string;
  incidents?: Incidents;
}
