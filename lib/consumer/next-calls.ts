/**
 * The scripts that a consumer runs on a queue, one at a time, so that each answer describes a state
 * that it knows. `fetch` writes verdicts too, and `orphans` is an upkeep that also looks for those.
 */
export type ScriptCall = 'settle' | 'fetch' | 'upkeep' | 'orphans';

export interface QueueState {
  /** The script that is under way. */
  script: ScriptCall | undefined;
  isWaiting: boolean;
  /** Until an upkeep has shown what is still held, a verdict might hit another message. */
  isInDoubt: boolean;
  /** Whether the consumer wants more messages. */
  hasRoom: boolean;
  /** Whether the queue may have some. */
  hasMore: boolean;
  /** The queue is paused, or a feature holds it back. */
  isBlocked: boolean;
  isUpkeepDue: boolean;
  wantsOrphanCheck: boolean;
  /** The last exchange failed, and its verdicts have to be sent again before anything else. */
  hasUnconfirmedPage: boolean;
  areVerdictsDue: boolean;
  /** Some of them are ACKs that the queue can take without a script. */
  hasPlainAcks: boolean;
  /** Some of them are not. */
  needsScript: boolean;
}

export interface NextCalls {
  sendsAcks: boolean;
  script: ScriptCall | undefined;
  waits: boolean;
}

function nextScript(
  state: QueueState,
  wantsFetch: boolean,
  sendsAcks: boolean,
): ScriptCall | undefined {
  if (state.hasUnconfirmedPage) return 'settle';
  // What a read under way brings would be taken for orphans.
  if (state.wantsOrphanCheck && !state.isWaiting) return 'orphans';
  if (state.isUpkeepDue) return 'upkeep';
  if (wantsFetch) return 'fetch';
  return state.areVerdictsDue && (state.needsScript || !sendsAcks) ? 'settle' : undefined;
}

/** Which calls to start now. Plain ACKs and a wait may each run beside a script. */
export function nextCalls(state: QueueState): NextCalls {
  const { script, hasRoom, hasMore } = state;
  if (state.isInDoubt)
    return { sendsAcks: false, script: script ? undefined : 'upkeep', waits: false };
  const wantsFetch = hasRoom && hasMore && !state.hasUnconfirmedPage;
  // ACKs ride with a fetch that leaves now. Beside one that is under way, they keep Redis busy.
  const sendsAcks =
    state.hasPlainAcks && state.areVerdictsDue && (script !== undefined || !wantsFetch);
  const isReading = state.isWaiting || script === 'fetch';
  const mustNotRead = state.isBlocked || state.wantsOrphanCheck || script === 'orphans';
  return {
    sendsAcks,
    script: script === undefined ? nextScript(state, wantsFetch, sendsAcks) : undefined,
    waits: hasRoom && !hasMore && !isReading && !mustNotRead,
  };
}
