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
  'receiptsKey',
  // The batch's number, and that of the batch it must follow or 0.
  'sequence',
  'after',
  'receiptField',
  // A character for each message (see FORM), and `partBreak` between parts.
  'forms',
  // PublishDetails as JSON, or '' if no part has any.
  'details',
);

/** What the usual part does without. */
export interface PartDetails {
  /** For the features' hooks. */
  extras?: object | undefined;
  /** The last deadline of its requests. */
  requestDeadline?: string | undefined;
  /** On a stream, the places of each unbroken run of requests, such as "1-64,70-70". */
  requestRuns?: string | undefined;
  /** The size of its largest message, if that is over `largeBytes`. */
  largest?: number | undefined;
  /** What witness.ts expects of the clock. Nothing that asks the time is done without. */
  witness?: string | undefined;
  /** Redis may have restarted or lost its data since this producer last stored on the pattern. */
  isResuming?: true | undefined;
}

export interface PublishDetails {
  parts: (PartDetails | false)[];
  /** In place of declared keys, any one of which an ACL would refuse the whole script for. */
  keys: string[] | undefined;
  /** The pattern that keeps this producer's receipts. Set whenever Redis may have none. */
  home: { base: string; witnessJson: string; keepReceiptMs: number } | undefined;
}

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
  partBreak: '|',
  /** In a receipt, before the place of the error that kept a message out. */
  failed: '!',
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

export interface PartSummary {
  /** Later batches on this connection need not say `isResuming`. */
  hasResumed?: true;
  clock?: ClockReading;
  /** A key that a feature watches exists, so the part needs a witness. */
  isWatched?: true;
}

export interface PublishSummary {
  /** Nothing was stored, since a witness is missing. */
  lacksWitness?: true;
  /** Redis had no receipt of this producer. */
  isFirst: boolean;
  /** By the part's place, from 1. */
  parts: Record<string, PartSummary>;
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
  /** If it asked for that: how many members the group has, and how many of their names sort before its own. */
  standing?: { members: number; ahead: number };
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
