import { MAX_ARGUMENTS } from '../../core/mode.js';
import type { Connections } from '../../redis/connections.js';
import type { Waiter } from '../source.js';
import { StreamReader } from './stream-reader.js';
import type { ReaderSpec } from './stream-reader.js';

/** A read names each stream and an id for it, besides a few words of its own. */
const MAX_SHARED_STREAMS = (MAX_ARGUMENTS - 10) / 2;

/** Up to this many streams cost so little to name in each read that they stay together. */
const FEW_STREAMS = 16;
/** A stream counts as active for this long after it had a message. */
const ACTIVE_MS = 30_000;

type Need = Omit<ReaderSpec, 'isShared'>;

/**
 * Gives each stream a reader. Streams share one, and so a connection, as far as Redis allows. A read is
 * sent again after each message, so the active streams are kept apart from the quiet ones.
 */
export class StreamReaders {
  /** By what their streams have in common. */
  private readonly shared = new Map<string, StreamReader[]>();
  private streams = 0;

  constructor(private readonly connections: Connections) {}

  openWaiter(need: Need): Waiter {
    const key = this.connections.keys.queue(need.pattern);
    // A Cluster cannot read across slots. One URL may hide a Cluster, which the first read shows.
    let isShared = !this.connections.topology.isCluster;
    let reader = isShared ? this.sharedReader(need, false) : this.ownReader(need);
    let [isWithActive, activeUntil, isStopped] = [false, -Infinity, false];
    const moveTo = (next: StreamReader): void => {
      reader.giveUp(key);
      (reader = next).add(key);
    };
    reader.add(key);
    this.streams++;
    return {
      needsCursor: !need.takes,
      wait: async (messages, cursor) => {
        const isActive = this.streams > FEW_STREAMS && performance.now() < activeUntil;
        if (isShared && reader.hasCrossedSlots) {
          void reader.remove(key);
          moveTo(this.ownReader(need));
          isShared = false;
        } else if (isShared && isActive !== isWithActive && !isStopped) {
          moveTo(this.sharedReader(need, (isWithActive = isActive)));
        }
        const fetched = await reader.wait(key, messages, cursor);
        if (fetched.count > 0 || fetched.state === 'more')
          activeUntil = performance.now() + ACTIVE_MS;
        return fetched;
      },
      stop: async () => {
        const isLast = !isStopped && --this.streams === 0;
        isStopped = true;
        const others = isLast ? [...this.shared.values()].flat() : [];
        await Promise.all([reader.remove(key), ...others.map((other) => other.stop())]);
      },
    };
  }

  private ownReader(need: Need): StreamReader {
    return new StreamReader(this.connections, { ...need, isShared: false });
  }

  private sharedReader(need: Need, isActive: boolean): StreamReader {
    const kind = [need.takes, isActive].join();
    const readers = this.shared.get(kind) ?? [];
    this.shared.set(kind, readers);
    let reader = readers.find(({ size, isStopped }) => size < MAX_SHARED_STREAMS && !isStopped);
    if (reader === undefined) {
      readers.push((reader = new StreamReader(this.connections, { ...need, isShared: true })));
    }
    return reader;
  }
}
