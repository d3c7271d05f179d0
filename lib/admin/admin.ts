import { invalid, isRecord, parse, timerMs } from '../core/checks.js';
import { adminSettings } from '../setup/settings.js';
import { DeadLetters } from '../features/dead-letters/admin.js';
import { doctor } from './doctor.js';
import { drained } from './drained.js';
import { removeGroup, seek, setPaused } from './groups.js';
import { decoderWith } from '../store/stored-message.js';
import type { Decode } from '../store/stored-message.js';
import type { Deserializer } from '../core/message.js';
import { check } from './requests.js';
import { Stats } from './stats.js';
import { AdminStore } from '../store/admin-store.js';
import { findGroup, findPattern } from './survey.js';
import type { Group, StoredModeName } from './survey.js';
import { tail } from './tail.js';
import type * as Api from '../core/admin-types.js';

const STEP_TIMEOUT_MS = 10_000;
const DRAIN_TIMEOUT_MS = 30_000;
const PAGE_LIMIT = 100;

/** The operations API. `RedisMqAdmin` adds the one thing that takes Nest: the text of a pattern. */
export abstract class Admin {
  private readonly store: AdminStore;
  private readonly counts: Stats;
  private readonly dead: DeadLetters;
  private readonly decode: Decode;
  private readonly ownMode: StoredModeName;

  /** Nothing connects until the first call. */
  constructor(options: Api.RedisMqAdminOptions = {}) {
    const isObject = isRecord(options);
    const { timeoutMs, ...common } = isObject ? options : {};
    const settings = adminSettings(isObject ? common : options);
    const stepTimeoutMs = parse(timerMs(1), timeoutMs ?? STEP_TIMEOUT_MS, 'timeoutMs');
    this.store = new AdminStore(settings, stepTimeoutMs);
    this.decode = decoderWith(options.deserializer as Deserializer | undefined);
    this.ownMode = settings.modes[0] === 'list' ? 'list' : 'streams';
    this.counts = new Stats(this.store);
    this.dead = new DeadLetters(this.store, this.decode);
  }

  /** One row for each pattern and group, sorted by both. */
  async stats(query: Api.RedisMqStatsQuery = {}): Promise<Api.RedisMqQueueStats[]> {
    const { pattern, group } = check.stats(query);
    if (pattern === undefined) return this.counts.ofAll(group);
    const found =
      group === undefined
        ? await findPattern(this.store, this.routeOf(pattern))
        : (await this.find({ pattern, group })).survey;
    return this.counts.ofPattern(found, group);
  }

  /** A page of the group's dead letters. */
  async deadLetters(query: Api.RedisMqDeadLetterQuery): Promise<Api.RedisMqDeadLetterPage> {
    const { cursor, error, limit = PAGE_LIMIT, order, ...queue } = check.deadLetters(query);
    const isNewestFirst = order === 'newest';
    return this.dead.page(await this.find(queue), { cursor, error, limit, isNewestFirst });
  }

  /** The dead letter with this id, if there is one. */
  async deadLetter(
    query: Api.RedisMqQueueRef & { id: string },
  ): Promise<Api.RedisMqDeadLetter | undefined> {
    const { id, ...queue } = check.deadLetter(query);
    return this.dead.one(await this.find(queue), id);
  }

  /** Gives dead letters back to their group, with all their attempts. Returns how many. */
  async replay(request: Api.RedisMqReplayRequest): Promise<number> {
    const selection = check.replay(request);
    return this.dead.remove(await this.find(selection), selection, true);
  }

  /** Deletes dead letters for good. Returns how many. */
  async discard(request: Api.RedisMqDiscardRequest): Promise<number> {
    const selection = check.discard(request);
    if (!selection.ids && !selection.error && !selection.all) {
      throw invalid('ids', 'is required, unless "error" or "all" says what to discard');
    }
    return this.dead.remove(await this.find(selection), selection, false);
  }

  /** Stops all of the group's consumers from starting messages. Running handlers finish. */
  async pause(queue: Api.RedisMqQueueRef): Promise<void> {
    await setPaused(this.store, await this.find(check.queue(queue)), true);
  }

  /** Ends a pause. */
  async resume(queue: Api.RedisMqQueueRef): Promise<void> {
    await setPaused(this.store, await this.find(check.queue(queue)), false);
  }

  /** Makes the group read on from the first message at or after `to`. Streams only. */
  async seek(request: Api.RedisMqSeekRequest): Promise<void> {
    const { to, ...queue } = check.seek(request);
    await seek(this.store, await this.find(queue), to);
  }

  /** Deletes a group that has no live consumer, with its retries and dead letters. */
  async removeGroup(request: Api.RedisMqRemoveGroupRequest): Promise<void> {
    const { force = false, ...queue } = check.removeGroup(request);
    await removeGroup(this.store, this.counts, await this.find(queue), force);
  }

  /** Resolves once the group has no waiting, running or retrying message. */
  async drained(request: Api.RedisMqDrainedRequest): Promise<void> {
    const { pattern, ...given } = check.drained(request);
    const defaults = { timeoutMs: DRAIN_TIMEOUT_MS, includeDelayed: false };
    await drained(this.store, { ...defaults, ...given, pattern: this.routeOf(pattern) });
  }

  /** A pattern's messages as they arrive. It takes none of them from any group. */
  async *tail(request: Api.RedisMqTailRequest): AsyncGenerator<Api.RedisMqStoredMessage, void> {
    const { pattern, last = 0, follow = true, signal } = check.tail(request);
    yield* tail(this.store, this.decode, { pattern: this.routeOf(pattern), last, follow, signal });
  }

  /** Checks Redis's settings, this user's permissions and every queue. */
  doctor(): Promise<Api.RedisMqFinding[]> {
    return doctor(this.store, () => this.stats(), this.ownMode);
  }

  /** @internal Redis's clock. */
  now(): Promise<number> {
    const { connections } = this.store;
    return this.store.step(() => connections.freshenClock('').then(() => connections.now()));
  }

  /** Closes its connections. Later calls are refused. */
  close(): Promise<void> {
    return this.store.connections.close();
  }

  /** The text under which a pattern is stored. */
  protected abstract routeOf(pattern: unknown): string;

  private find({ pattern, group }: { pattern: unknown; group: string }): Promise<Group> {
    return findGroup(this.store, this.routeOf(pattern), group);
  }
}
