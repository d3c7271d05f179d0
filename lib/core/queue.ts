import type { ErrorDetails } from './errors.js';
import type { Message, OutgoingReply } from './message.js';

/** What a message's earlier deliveries leave for its next one. */
export interface Note {
  /** The ids of the handlers that have succeeded on it. */
  finishedBy?: readonly string[] | undefined;
  /** The errors of those that have rejected it, by their ids. */
  rejectedBy?: Readonly<Record<string, ErrorDetails>> | undefined;
  /** Why it last stopped, if it has a TTL, which may pass before it runs again. */
  error?: ErrorDetails | undefined;
  /** It was replayed, so its TTL no longer applies. */
  isReplay?: true | undefined;
}

/** A message that this consumer holds until it settles it. */
export interface Delivery {
  /** Names this stored copy, and stays the same through retries. */
  readonly ref: string;
  readonly bytes: number;
  readonly failures: number;
  /** How many processes died while holding it. */
  readonly crashes: number;
  /** Set when it has left the pattern's stream or list. A line's deliveries run in order. */
  readonly line: string | undefined;
  /** Its idempotency key, locked for this consumer. */
  readonly identity: string | undefined;
  /** Set when the group has finished a copy of it, or holds one elsewhere. */
  readonly copy: 'finished' | 'running' | undefined;
  readonly note: Note | undefined;
  /** Redis found it past its deadline, and did not count it against the rate limit. */
  readonly isExpired: boolean;
  /** Throws if the stored bytes are not a message. */
  decode(withPayload: boolean): Message;
}

/** What becomes of a delivery. */
export type Verdict =
  | { kind: 'done' | 'expired' }
  | { kind: 'keep'; failures: number; crashes: number; delayMs: number; note: Note | undefined }
  | { kind: 'dead'; id: string; failures: number; error: ErrorDetails; note: Note | undefined };

export interface Change {
  verdict: Verdict;
  ref: string;
  line: string | undefined;
  /** How many messages of the line, from `ref` on, are done. */
  count: number;
  /** For a message that is kept: the notes of those behind it in its line, by ref. */
  laterNotes?: Record<string, Note> | undefined;
  /** Whether the consumer lets go of the line. */
  release: boolean;
}

/** Outcomes to write. Writing the same settlement twice must change nothing. */
export interface Settlement {
  /** The common case: refs that succeeded and are in no line. */
  acks: string[];
  changes: Change[];
  finishedIdentities: string[];
  releasedIdentities: string[];
  /** Alternates a released identity and the handlers that have succeeded on it, joined by commas. */
  partlyFinished: string[];
}

/** How much a consumer will take. A queue may pass `bytes` by one message at most. */
export interface Demand {
  messages: number;
  bytes: number;
  /** The most messages to take from one line. */
  runLength: number;
}

export interface Supply {
  count: number;
  bytes: number;
  /** Separate from the counts so that the next call can leave before these are parsed. */
  deliveries(): Delivery[];
  /** `limited`: the rate limit is used up. */
  state: 'more' | 'empty' | 'paused' | 'limited';
}

export interface Exchanged {
  supply: Supply | undefined;
  /** Refs whose change was not made, since this consumer no longer holds them. */
  refused: string[];
  /** When something that is scheduled becomes due. */
  wakeInMs: number | undefined;
}

/** What a consumer believes it holds. */
export interface Holdings {
  refs: string[];
  lines: string[];
  identities: string[];
}

export interface UpkeepRequest {
  held: Holdings;
  /** Hand back whatever Redis has under this consumer beyond `held`. No read may be under way. */
  releaseStrays: boolean;
  /** Peers that are known to be dead. */
  absent: string[];
  trim: boolean;
  /** Every slot has been taken for too long. */
  isStalled: boolean;
  /** Remove this consumer once it holds nothing. */
  leave: boolean;
}

export interface UpkeepReport {
  lostRefs: string[];
  lostLines: string[];
  peers: string[];
  reclaimed: number;
  /** The work was cut into chunks, and some remain. */
  isUnfinished: boolean;
  /** Another lease may run out soon. */
  isContested: boolean;
  isShortOfMemory: boolean;
  wakeInMs: number | undefined;
  /** Set by a queue that needs upkeep sooner than its leases do. */
  againInMs: number | undefined;
}

/** A hint from another process. Hints may be lost or repeated. */
export type Notice =
  | { kind: 'due'; inMs: number }
  | { kind: 'joined'; consumer: string }
  | { kind: 'cancel'; requestId: string }
  | { kind: 'pause' }
  /** Redis is out of memory, or notices may have been missed. */
  | { kind: 'check' };

/**
 * One pattern, as one consumer of one group sees it. A consumer has at most one `exchange` or
 * `upkeep` under way, and beside it at most one `wait`.
 */
export interface Queue {
  /** Writes the settlement, then takes messages if there is a demand. Never blocks. */
  exchange(settlement: Settlement, demand: Demand | undefined): Promise<Exchanged>;
  /**
   * Set if a settlement's `acks` can also be written by themselves. That may happen at any time, and
   * takes effect before any call that is made after it.
   */
  readonly acknowledge?: ((refs: string[]) => Promise<void>) | undefined;
  /** Resolves with up to `messages` deliveries, with word that there are some, or in a few seconds. */
  wait(messages: number): Promise<Supply>;
  /** Joins the group if need be, renews leases, recovers others' messages and trims history. */
  upkeep(request: UpkeepRequest): Promise<UpkeepReport>;
  /** Stores replies that all go to one address. */
  reply(replies: readonly OutgoingReply[]): Promise<void>;
  /** Changes each time that the group is made to run its history again, and is `''` until then. */
  readEpoch(): Promise<string>;
  /** Ends any `wait`, for good. */
  stopWaiting(): Promise<void>;
}

export function supplyOf(deliveries: Delivery[], state: Supply['state']): Supply {
  const bytes = deliveries.reduce((sum, delivery) => sum + delivery.bytes, 0);
  return { count: deliveries.length, bytes, deliveries: () => deliveries, state };
}
