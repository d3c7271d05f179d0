import { hasCode } from '../core/errors.js';
import { ignore } from '../core/timing.js';
import type { Connections } from './connections.js';
import type { Link } from './link.js';

export interface ChannelListener {
  channel: string;
  isGlob?: boolean;
  onMessage(message: Buffer, channel: string): void;
  /** The subscription was lost, or is back after a time in which messages were missed. */
  onGap?(): void;
}

interface Node {
  link: Link;
  /** What Redis has confirmed on the current connection. */
  confirmed: Set<ChannelListener>;
}

/** Subscriptions that outlive their connection. */
export class Subscriber {
  private readonly exact = new Map<string, ChannelListener>();
  private readonly globs = new Map<string, ChannelListener>();
  /** Those whose first attempt is over, and which are restored from then on. */
  private readonly kept = new Set<ChannelListener>();
  private readonly nodes = new Map<string, Node>();

  /**
   * Cluster passes every message to all nodes, so one node is enough to hear it. But a node counts
   * only its own subscribers, so one that wants to be seen subscribes on `every` primary.
   */
  constructor(
    private readonly connections: Connections,
    private readonly reach: 'one' | 'every',
  ) {
    connections.onHeartbeat(() => {
      for (const node of this.kept.size > 0 ? this.currentNodes() : []) {
        if (!node.link.isReady) continue;
        node.link.use((redis) => redis.ping()).catch(ignore);
        this.restore(node);
      }
    });
  }

  hears(listener: ChannelListener): boolean {
    for (const { confirmed } of this.nodes.values()) if (confirmed.has(listener)) return true;
    return false;
  }

  async add(listener: ChannelListener): Promise<void> {
    const table = this.tableOf(listener).set(listener.channel, listener);
    try {
      await Promise.any(this.currentNodes().map((node) => this.subscribe(node, listener)));
    } catch (failures) {
      const [error] = (failures as AggregateError).errors as unknown[];
      // Redis 8 refuses to subscribe at maxmemory, which is when consumers are needed most.
      if (!hasCode(error, 'OUT_OF_MEMORY')) {
        table.delete(listener.channel);
        throw error;
      }
      this.report(error);
    }
    this.kept.add(listener);
  }

  /** Resolves once nothing more will arrive. */
  async remove(listener: ChannelListener): Promise<void> {
    const { channel, isGlob } = listener;
    this.kept.delete(listener);
    const nodes = [...this.nodes.values()].filter(({ confirmed }) => confirmed.delete(listener));
    await Promise.allSettled(
      nodes.map(({ link }) =>
        link.use((redis) => (isGlob ? redis.punsubscribe(channel) : redis.unsubscribe(channel))),
      ),
    );
    const table = this.tableOf(listener);
    if (table.get(channel) === listener) table.delete(channel);
  }

  private tableOf({ isGlob }: ChannelListener): Map<string, ChannelListener> {
    return isGlob ? this.globs : this.exact;
  }

  private currentNodes(): Node[] {
    const primaries = this.connections.topology.primaries();
    for (const [address, { link }] of this.nodes) {
      if (link.isReady || primaries.includes(address)) continue;
      this.nodes.delete(address);
      void this.connections.closeLink(link);
    }
    for (const address of primaries) {
      if (this.nodes.has(address) || (this.reach === 'one' && this.nodes.size > 0)) continue;
      this.nodes.set(address, this.open(address));
    }
    return [...this.nodes.values()];
  }

  private open(address: string): Node {
    const confirmed = new Set<ChannelListener>();
    const link = this.connections.openLink(address, 'subscriptions', {
      onReady: () => this.restore({ link, confirmed }),
      onTrouble: (_, isDown) => {
        if (!isDown) return;
        const lost = [...confirmed];
        confirmed.clear();
        for (const listener of lost) listener.onGap?.();
      },
    });
    link.redis.on('messageBuffer', (name: Buffer, message: Buffer) => {
      const channel = name.toString();
      this.exact.get(channel)?.onMessage(message, channel);
    });
    link.redis.on('pmessageBuffer', (glob: Buffer | string, name: Buffer, message: Buffer) => {
      this.globs.get(glob.toString())?.onMessage(message, name.toString());
    });
    return { link, confirmed };
  }

  private restore(node: Node): void {
    for (const listener of this.kept) {
      if (node.confirmed.has(listener)) continue;
      this.subscribe(node, listener).then(
        () => listener.onGap?.(),
        (error: unknown) => this.report(error),
      );
    }
  }

  private async subscribe({ link, confirmed }: Node, listener: ChannelListener): Promise<void> {
    const { channel, isGlob } = listener;
    await link.use((redis) => (isGlob ? redis.psubscribe(channel) : redis.subscribe(channel)));
    confirmed.add(listener);
  }

  private report(error: unknown): void {
    if (!hasCode(error, 'FORBIDDEN') && !hasCode(error, 'OUT_OF_MEMORY')) return;
    this.connections.reporting.log.once(
      'warn',
      `Cannot subscribe, and keep trying. ${error.message}`,
    );
  }
}
