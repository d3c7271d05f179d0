import type { ErrorDetails } from '../../core/errors.js';
import { PackedReader } from '../../wire/packed-reader.js';
import { Script } from '../../store/script.js';
import { rankOf } from '../../wire/stream-ids.js';
import type { Decode } from '../../store/stored-message.js';
import type { AdminStore, Target } from '../../store/admin-store.js';
import type {
  RedisMqDeadLetter,
  RedisMqDeadLetterPage,
  RedisMqProgress,
} from '../../core/admin-types.js';

const READ = Script.of('features/dead-letters/read');
const REMOVE = Script.of('features/dead-letters/remove');

/** Dead letters per script. Replaying this many takes Redis about 3 ms. */
const STEP = 200;
const PAGE_BYTES = 4 * 1024 * 1024;

type Stored = [id: Buffer, body: Buffer, position: Buffer];
type ReadReply = [position: Buffer | null, letters: Stored[]];

export interface PageRequest {
  cursor?: string | undefined;
  limit: number;
  error?: string | undefined;
  isNewestFirst: boolean;
}

export interface Selection {
  ids?: readonly string[] | undefined;
  error?: string | undefined;
  onProgress?: ((progress: RedisMqProgress) => void) | undefined;
}

interface RemoveReply {
  removed: number;
  seen: number;
  total: number;
  upTo: string;
  position?: string;
}

type RemoveStep = [summary: RemoveReply, unsorted: [id: Buffer, ref: Buffer][]];

/** Reads, replays and discards dead letters, in steps that keep Redis responsive. */
export class DeadLetters {
  constructor(
    private readonly store: AdminStore,
    private readonly decode: Decode,
  ) {}

  async page(target: Target, request: PageRequest): Promise<RedisMqDeadLetterPage> {
    const { limit, error, isNewestFirst } = request;
    const items: RedisMqDeadLetter[] = [];
    let after = request.cursor;
    let cursor: string | null = null;
    let bytes = 0;
    do {
      // One more than fits tells whether there is another page.
      const wanted = error === undefined ? Math.min(limit + 1 - items.length, STEP) : STEP;
      const step = { after, error, isNewestFirst, limit: wanted };
      const [position, letters] = (await this.store.run(READ, target, step)) as ReadReply;
      for (const letter of letters) {
        bytes += letter[1].length;
        const isFull = items.length === limit || (items.length > 0 && bytes > PAGE_BYTES);
        if (isFull) return { items, cursor };
        items.push(await this.open(target, letter));
        cursor = letter[2].toString();
      }
      after = position?.toString();
    } while (after !== undefined);
    return { items, cursor: null };
  }

  async one(target: Target, id: string): Promise<RedisMqDeadLetter | undefined> {
    const [, [letter]] = (await this.store.run(READ, target, { limit: 1 }, [id])) as ReadReply;
    return letter && this.open(target, letter);
  }

  /** Returns how many were replayed or discarded. */
  async remove(target: Target, selection: Selection, isReplay: boolean): Promise<number> {
    const { error, onProgress } = selection;
    const ids = selection.ids && [...new Set(selection.ids)];
    const unsorted: { id: string; rank: bigint }[] = [];
    let [done, seen, total] = [0, 0, ids?.length];
    const count = ([step, left]: RemoveStep): void => {
      for (const [id, ref] of left)
        unsorted.push({ id: id.toString(), rank: rankOf(ref.toString()) });
      done += step.removed;
      seen += step.seen - left.length;
      total ??= step.total;
      if (step.seen > left.length || step.seen === 0) onProgress?.({ done, seen, total });
    };
    await this.walk(target, { isReplay, error }, ids, count);
    unsorted.sort((left, right) => Number(left.rank - right.rank));
    await this.walk(
      target,
      { isReplay, isSorted: true },
      unsorted.map(({ id }) => id),
      count,
    );
    return done;
  }

  /** Without `ids`, goes over all that are dead when it starts. */
  private async walk(
    target: Target,
    request: object,
    ids: string[] | undefined,
    onStep: (step: RemoveStep) => void,
  ): Promise<void> {
    let seen = 0;
    let last: RemoveReply | undefined;
    while (ids ? seen < ids.length : last === undefined || last.position !== undefined) {
      const step = { ...request, limit: STEP, after: last?.position, upTo: last?.upTo };
      const reply = await this.store.run(REMOVE, target, step, ids?.slice(seen, seen + STEP));
      const [summary, unsorted] = reply as [Buffer, RemoveStep[1]];
      last = JSON.parse(summary.toString()) as RemoveReply;
      seen += last.seen;
      onStep([last, unsorted]);
    }
  }

  /** The body's format is in read.lua. */
  private async open({ pattern }: Target, [id, body]: Stored): Promise<RedisMqDeadLetter> {
    const reader = new PackedReader(body);
    const ref = reader.text();
    const fields = Array.from({ length: reader.arrayLength() }, () => reader.field());
    const [attempts, failedAt] = [reader.count(), reader.count()];
    const error = JSON.parse(reader.text()) as ErrorDetails;
    const frames = JSON.parse(reader.text()) as string;
    if (frames !== '') error.stack = (error.stack ?? '') + frames;
    return {
      ...(await this.decode(pattern, ref, fields)),
      ...{ id: id.toString(), attempts, failedAt, error },
    };
  }
}
