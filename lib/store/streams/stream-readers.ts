import { MAX_ARGUMENTS } from '../../core/mode.js';
import type { Connections } from '../../redis/connections.js';
import type { Waiter } from '../source.js';
import { StreamReader } from './stream-reader.js';
import type { ReaderSpec } from './stream-reader.js';

/** A read names each stream and an id for it, besides a few words of its own. */
const MAX_SHARED_STREAMS = (MAX_ARGUMENTS - 10) / 2;

type Need = Omit<ReaderSpec, 'isShared'>;

/** Gives each stream a reader. Streams share one, and so a connection, as far as Redis allows. */
export class StreamReaders {
  private readonly shared = new Map<boolean, StreamReader>();

  constructor(private readonly connections: Connections) {}

  openWaiter(need: Need): Waiter {
    const { connections } = this;
    const key = connections.keys.queue(need.pattern);
    let reader = this.readerFor(need);
    reader.add(key);
    return {
      needsCursor: !need.takes,
      wait: (messages, cursor) => {
        if (reader.hasCrossedSlots) {
          void reader.remove(key);
          reader = new StreamReader(connections, { ...need, isShared: false });
          reader.add(key);
        }
        return reader.wait(key, messages, cursor);
      },
      stop: () => reader.remove(key),
    };
  }

  private readerFor(need: Need): StreamReader {
    // A Cluster cannot read across slots. One URL may hide a Cluster, which the first read shows.
    const isShared = !this.connections.topology.isCluster;
    const last = this.shared.get(need.takes);
    if (last && last.size < MAX_SHARED_STREAMS) return last;
    const reader = new StreamReader(this.connections, { ...need, isShared });
    if (isShared) this.shared.set(need.takes, reader);
    return reader;
  }
}
