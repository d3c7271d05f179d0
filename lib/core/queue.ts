// The consumer's two ports: a Queue, which it fetches from and settles in, and a Feed, which pushes.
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
  /** An operator has put it back, so its TTL no longer applies. */
  isReplay?: true | undefined;
  /** It was started with nothing beside it, so if its process died, that was its doing. */
  ranAlone?: true | undefined;
}

/** A message that this consumer holds until it settles it. */
export interface Delivery {
  /** Names this stored copy, and stays the same through retries. */
  readonly ref: string;
  readonly bytes: number;
  readonly failures: number;
  /** How many processes died while holding it. */
  readonly crashes: number;
  /** Set when it has left the pattern's stream or list. A lane's deliveries run in order. */
  readonly lane: string | undefined;
  readonly note: Note | undefined;
  /** What a feature's `inspect` hook said of it under this name, or `''`. */
  mark(name: string): string;
  /** With storage: a short hash of what is stored. */
  digest?(): string;
  /** Throws if the stored bytes are not a message. */
  decode(withPayload: boolean): Message;
  /** Its content is no longer needed. */
  shed?(): void;
}

/** What becomes of a delivery. `failed`: the consumer has given up on it. */
export type Verdict =
  | { kind: 'done' | 'expired' }
  | { kind: 'keep'; failures: number; crashes: number; delayMs: number; note: Note | undefined }
  | { kind: 'failed'; id: string; failures: number; error: ErrorDetails; note: Note | undefined };

/** A verdict that takes more than an ACK. */
export interface Change {
  verdict: Verdict;
  ref: string;
  lane: string | undefined;
  /** How many messages of the lane, from `ref` on, it concerns. */
  count: number;
  /** Of several successes, the last one's ref. */
  lastRef: string | undefined;
  /** For a message that is kept: the notes of those behind it in its lane, by ref. */
  laterNotes: Record<string, Note | undefined> | undefined;
  /** Whether the consumer lets go of the lane. */
  release: boolean;
}

/** What features hand to their Lua hooks. */
export type Extras = Record<string, unknown>;

/** Verdicts to write. Writing the same ones twice must change nothing. */
export interface Completions {
  /** The common case: refs that succeeded and are in no lane. */
  acks: string[];
  changes: Change[];
  extras: Extras;
}

/** How much a consumer will take. A queue may pass `bytes` by one message at most. */
export interface FetchLimits {
  messages: number;
  bytes: number;
  /** The most messages to take from one lane. */
  runLength: number;
}

export interface Fetched {
  count: number;
  bytes: number;
  /** Separate from the counts so that the next call can leave before these are parsed. */
  deliveries(): Delivery[];
  /** `limited`: a feature allows no more until `wakeInMs`. */
  state: 'more' | 'empty' | 'paused' | 'limited';
}

export interface Exchanged {
  fetched: Fetched | undefined;
  /** Refs whose change was not made, since this consumer no longer holds them. */
  refused: string[];
  /** When something that waits becomes due. */
  wakeInMs: number | undefined;
}

/** What a consumer believes it holds. */
export interface Holdings {
  refs: string[];
  lanes: string[];
  extras: Extras;
}

export interface UpkeepRequest {
  held: Holdings;
  /** Hand back whatever Redis has under this consumer beyond `held`. No read may be under way. */
  releaseOrphans: boolean;
  /** Peers whose subscription has been gone for a while. */
  absent: string[];
  trim: boolean;
  /** Every slot has been taken for too long. */
  isStalled: boolean;
  /** It is not expected to find anything, and other queues' may be due at the same moment. */
  isRoutine: boolean;
  /** Remove this consumer once it holds nothing. */
  leave: boolean;
}

export interface UpkeepReport {
  lostRefs: string[];
  lostLanes: string[];
  peers: string[];
  reclaimed: number;
  /** The work was cut into chunks, and some remain. */
  isUnfinished: boolean;
  /** Another lease may run out soon. */
  isContested: boolean;
  /** A peer seems dead, and the next upkeep may confirm it. */
  isConfirming: boolean;
  /** Notices cannot be heard just now. */
  isDeaf: boolean;
  isShortOfMemory: boolean;
  maxPrefetchBytes: number;
  wakeInMs: number | undefined;
  /** When the queue needs upkeep again, whatever its leases do. */
  againInMs: number;
}

/** A hint from another process. Hints may be lost or repeated. */
export type Notice =
  | { kind: 'due'; inMs: number }
  | { kind: 'joined'; consumer: string }
  | { kind: 'cancel'; requestId: string }
  | { kind: 'pause' }
  /** Redis is out of memory. */
  | { kind: 'check' }
  /** Some process of the group holds messages, of any pattern. */
  | { kind: 'busy' }
  /** Our own subscription broke, so notices may have been missed. */
  | { kind: 'gap' };

/** What handlers need of the place that their messages come from. */
export interface Origin {
  /** Sends replies that all go to one address. */
  reply(replies: readonly OutgoingReply[]): Promise<void>;
  /** With history: changes each time that the group is made to run it again, and is `''` until then. */
  readEpoch?(): Promise<string>;
}

/**
 * One pattern, as one consumer of one group sees it. A consumer has at most one `exchange` or
 * `upkeep` under way, and beside it at most one `wait`.
 */
export interface Queue extends Origin {
  /** Redis may have forgotten what this consumer holds. Only `upkeep` may be called, and tells what is lost. */
  readonly isInDoubt: boolean;
  /** How many messages Redis lets one consumer hold, once it has said so. */
  readonly maxPending: number;
  /** Writes the completions, then takes messages if there are limits. Never blocks. */
  exchange(completions: Completions, limits: FetchLimits | undefined): Promise<Exchanged>;
  /**
   * Set if `acks` can also be written by themselves. That may happen at any time, and takes effect
   * before any call that is made after it.
   */
  readonly acknowledge?: ((refs: string[]) => Promise<void>) | undefined;
  /** Resolves with up to `messages` deliveries, with word that there are some, or in half a minute. */
  wait(messages: number): Promise<Fetched>;
  /** Joins the group if need be, renews leases, recovers others' messages and trims history. */
  upkeep(request: UpkeepRequest): Promise<UpkeepReport>;
  /** Gives the group's other processes the notice `busy`. */
  sayBusy(): void;
  /** Ends any `wait`, for good. */
  stopWaiting(): Promise<void>;
}

export interface FeedListener {
  /** The bytes that have arrived and not yet started. */
  readonly backlogBytes: number;
  onDelivery(delivery: Delivery): void;
}

export interface Feed extends Origin {
  /** Resolves once nothing more will arrive. */
  stop(): Promise<void>;
}

export function fetchedOf(deliveries: Delivery[], state: Fetched['state']): Fetched {
  const bytes = deliveries.reduce((sum, delivery) => sum + delivery.bytes, 0);
  return { count: deliveries.length, bytes, deliveries: () => deliveries, state };
}
