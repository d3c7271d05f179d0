import type { UpkeepReport, UpkeepRequest } from '../core/queue.js';
import { lastMemorySample, sampleMemory } from '../redis/memory-sample.js';
import { isWatchable, runIdOf } from '../redis/presence.js';
import type { Contact, Session } from './contact.js';
import type { UpkeepSummary } from './protocol.js';
import { ADRIFT_GAP_MS } from './reconciliation.js';
import type { Reconciliation } from './reconciliation.js';
import { Silences } from './silences.js';
import type { Witness } from './witness.js';

/** How often to look for what has become due when notices cannot be heard. */
const POLL_MS = 1000;
/** How many leases one script can renew without holding Redis for more than a few milliseconds. */
const MOST_RENEWED = 1500;
const SWEEP_GAP_MS = 5000;
/** History that takes less of `maxmemory` than this is not what fills Redis. */
const SHARE_WORTH_TRIMMING = 1 / 50;
/** If all that was fetched ahead fails, Redis has to find room for a copy of it. */
const SHARE_TO_PREFETCH = 1 / 64;

export interface UpkeepParts {
  consumer: string;
  leaseMs: number;
  contact: Contact;
  witness: Witness;
  reconciliation: Reconciliation;
  isSubscribed(): boolean;
  /** Runs renew.lua. */
  renew(refs: string[]): Promise<UpkeepSummary>;
  /** Runs upkeep.lua. */
  run(request: object, mayBundle: boolean): Promise<UpkeepSummary>;
}

/** Tells upkeep.lua what only this process knows: its timers, and what it has seen of Redis and its peers. */
export class Upkeep {
  private readonly silences = new Silences();
  private claimFrom = '0-0';
  private runId = '';

  constructor(private readonly parts: UpkeepParts) {}

  async run(request: UpkeepRequest): Promise<UpkeepReport> {
    const { parts } = this;
    const { contact, witness } = parts;
    const session = contact.isInDoubt ? await this.resume() : undefined;
    const refs = request.held.refs.toSorted();
    const lostEarlier: string[] = [];
    // Orphans can only be told from a whole list.
    while (refs.length > MOST_RENEWED && !request.releaseOrphans)
      lostEarlier.push(...((await parts.renew(refs.splice(0, MOST_RENEWED))).lostRefs ?? []));

    void sampleMemory(contact.link);
    const memory = lastMemorySample(contact.link);
    const [askedAt, silences] = [performance.now(), this.silences.soFar()];
    // Only the first run in a bundle can tell that Redis is full.
    const mayBundle = request.isRoutine && !session && !memory.isShort;
    const summary = await parts.run(
      {
        ...request,
        held: { ...request.held, refs },
        refCount: request.held.refs.length,
        isInDoubt: session !== undefined,
        leasesApply: contact.hasSettled && !request.leave,
        trustsClock:
          askedAt >= Math.max(contact.brokenAt, contact.slowAt, witness.steppedAt) + parts.leaseMs,
        silences,
        witness: witness.testify(),
        runId: this.runId,
        isSubscribed: isWatchable(parts.consumer) && parts.isSubscribed(),
        claimFrom: this.claimFrom,
        worthTrimmingBytes: memory.isShort ? memory.maxBytes * SHARE_WORTH_TRIMMING : undefined,
      },
      mayBundle,
    );
    contact.verified = session ?? contact.verified;
    witness.note(summary.clock, askedAt);
    this.silences.note(silences, summary.holders ?? {});
    this.claimFrom = summary.claimFrom ?? '0-0';
    if (!request.leave) parts.reconciliation.consider(summary);

    const { confirmInMs = Infinity, sweepInMs = Infinity } = summary;
    const isDeaf = !parts.isSubscribed();
    return {
      lostRefs: lostEarlier.concat(summary.lostRefs ?? []),
      lostLanes: summary.lostLanes ?? [],
      peers: summary.peers ?? [],
      reclaimed: summary.reclaimed ?? 0,
      isUnfinished: summary.isUnfinished === true,
      isContested: summary.isContested === true,
      isConfirming: confirmInMs !== Infinity,
      isDeaf,
      isShortOfMemory: memory.isShort || summary.isFull === true,
      maxPrefetchBytes: memory.maxBytes * SHARE_TO_PREFETCH,
      wakeInMs: summary.wakeInMs,
      againInMs: Math.min(
        isDeaf ? POLL_MS : Infinity,
        confirmInMs,
        summary.isAdrift ? ADRIFT_GAP_MS : Infinity,
        Math.max(sweepInMs, SWEEP_GAP_MS),
      ),
    };
  }

  private async resume(): Promise<Session> {
    const { contact, reconciliation } = this.parts;
    this.silences.interrupt();
    const session = await contact.resume();
    const { link, generation } = session;
    reconciliation.isOwed ||=
      contact.verified?.link !== link || contact.verified.generation !== generation;
    [this.runId] = await Promise.all([runIdOf(link), sampleMemory(link)]);
    return session;
  }
}
