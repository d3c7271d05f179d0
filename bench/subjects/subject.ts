import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, Redis } from 'ioredis';
import type { Message } from '../message.js';
import type { Setup } from '../scenario.js';

const PEER_CONCURRENCY = 100;

export const concurrencyOfPeer = ({ handlerOptions }: Setup): number =>
  Number(handlerOptions?.concurrency ?? PEER_CONCURRENCY);

/** Set if a message is to be tried a second time. */
export const retryDelayMsOf = ({ handlerOptions }: Setup): number | undefined =>
  handlerOptions?.retry && Number(handlerOptions.retry.initialMs);

/** A peer's handler. It does what ours does in the same scenario. */
export function peerHandler(
  { handler, handlerMs }: Setup,
  onMessage: OnMessage,
): (message: Message, isRetry: boolean) => number | Promise<number> {
  if (handlerMs) return (message) => sleep(handlerMs, message).then(onMessage);
  return (message, isRetry) => {
    if (handler === 'fail-once' && !isRetry) throw new Error('The first attempt fails');
    return onMessage(message);
  };
}

/** The queue, of one for each pattern, that a message goes to. */
export const queueFor = <Queue>(queues: Queue[], { seq }: Message): Queue =>
  queues[seq % queues.length]!;

export async function areEmpty(redis: Redis | Cluster, lists: string[]): Promise<boolean> {
  return (await redis.exists(lists)) === 0;
}

export interface Producer {
  /** Resolves once Redis holds the message or, in a scenario of requests, with the reply. */
  call(message: Message): Promise<unknown>;
  /** The library's own call for many messages, if it has one. */
  bulk?(messages: Message[]): Promise<unknown>;
  close(): Promise<unknown>;
}

export interface Consumer {
  /** Connects, and resolves as reading begins. */
  start(): Promise<unknown>;
  /** Asks Redis whether everything that was handed out has been acknowledged. */
  isSettled(redis: Redis | Cluster): Promise<boolean>;
  close(): Promise<unknown>;
}

/** Counts a message as handled, and returns the reply that a request expects. */
export type OnMessage = (message: Message, groupIndex?: number) => number;

/** A library under measurement. */
export interface Subject {
  producer(setup: Setup): Promise<Producer>;
  consumer(setup: Setup, onMessage: OnMessage): Promise<Consumer>;
}

export async function nothingPending(
  redis: Redis | Cluster,
  streams: string[],
  groups: string[],
): Promise<boolean> {
  const summaries = await Promise.all(
    streams.flatMap((stream) => groups.map((group) => redis.xpending(stream, group))),
  );
  return summaries.every(([count]) => count === 0);
}
