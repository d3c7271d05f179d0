import type { QueuePart, QueuePlan } from '../consumer/hooks.js';
import * as is from '../core/checks.js';
import { messageOf, quote, RedisMqError } from '../core/errors.js';
import { NEEDS_CONFIRM, NEEDS_GLOBS } from '../core/needs.js';
import type { Need } from '../core/needs.js';
import type { QueueFacts, QueueSettings } from '../core/settings.js';
import type { Feature } from '../features/feature.js';
import { FEATURES } from '../features/index.js';
import { handlerOptions } from './settings.js';
import type { ServerSettings } from './settings.js';

const DAY_MS = 24 * 3_600_000;

type HandlerOptions = is.Infer<typeof handlerOptions>;
type Options = Record<string, unknown>;

/** Joins the server's options with the extras of a pattern's handlers, and finds the features in use. */
export function planQueue(
  server: ServerSettings,
  facts: QueueFacts,
  extras: readonly unknown[],
): QueuePlan {
  try {
    const each = extras.map((given) => is.parse(handlerOptions, given));
    const merged = mergeExtras(each);
    const partOf = (feature: Feature): QueuePart[] =>
      featurePart(feature, facts, server.given, merged, each);
    return {
      settings: settingsOf(server, facts, merged),
      parts: [{ needs: ownNeeds(server, facts, merged) }, ...FEATURES.flatMap(partOf)],
    };
  } catch (error) {
    throw new RedisMqError(
      'INVALID_OPTION',
      `Handler of ${quote(facts.pattern)}: ${messageOf(error)}`,
    );
  }
}

function mergeExtras(each: readonly HandlerOptions[]): HandlerOptions {
  const merged: Options = {};
  for (const [name, value] of each.flatMap((options) => Object.entries(options))) {
    if (name in merged && JSON.stringify(merged[name]) !== JSON.stringify(value)) {
      throw is.invalid(name, "differs between the pattern's handlers, which share one queue");
    }
    merged[name] = value;
  }
  return merged;
}

function featurePart(
  feature: Feature,
  facts: QueueFacts,
  server: Options,
  merged: Options,
  each: readonly Options[],
): QueuePart[] {
  const name = feature.option?.name ?? '';
  const ofEachHandler = each.map((options) => options[name]);
  const part = feature.queue?.({ value: merged[name], ofServer: server[name], ofEachHandler });
  const conflict = part?.conflicts?.find(
    (other) => (merged[other.with] ?? server[other.with]) !== undefined,
  );
  if (conflict) throw is.invalid(conflict.path, conflict.problem);
  if (part?.isForEventsOnly && facts.answersRequests) {
    throw new Error(`${quote(name)} is for @EventPattern, since each request needs its own reply.`);
  }
  return part ? [part] : [];
}

function ownNeeds(server: ServerSettings, { isGlob }: QueueFacts, handler: HandlerOptions): Need[] {
  const { leaseMs, retention, startFrom } = { ...server.given, ...handler };
  const asked: [isAsked: boolean, Need][] = [
    [leaseMs !== undefined, { what: 'leaseMs', capability: 'storage' }],
    [retention !== undefined, { what: 'retention', capability: 'history' }],
    [startFrom === 'newest', { what: "startFrom: 'newest'", capability: 'skipping' }],
    [startFrom === 'oldest', { what: "startFrom: 'oldest'", capability: 'storage' }],
    [server.producing.confirm !== undefined, NEEDS_CONFIRM],
    [isGlob, NEEDS_GLOBS],
  ];
  return asked.filter(([isAsked]) => isAsked).map(([, need]) => need);
}

function settingsOf(
  { given: server, maxMessageBytes }: ServerSettings,
  facts: QueueFacts,
  handler: HandlerOptions,
): QueueSettings {
  const given = { ...server, ...handler };
  return {
    ...facts,
    group: given.group ?? '',
    leaseMs: given.leaseMs ?? 30_000,
    maxMessageBytes,
    concurrency: given.concurrency ?? 32,
    timeoutMs: given.timeoutMs,
    stalledAfterMs: given.stalledAfterMs ?? 300_000,
    startFrom: given.startFrom ?? 'oldest',
    retention: {
      maxAgeMs: DAY_MS,
      maxLength: 100_000,
      ...server.retention,
      ...handler.retention,
      isRequested: given.retention !== undefined,
    },
    itemsPerCall: undefined,
    gatherMs: 0,
    prefetches: true,
    // Some hosts allow no more.
    maxPending: 1000,
    isExclusive: false,
    maxCountedCrashes: 0,
  };
}
