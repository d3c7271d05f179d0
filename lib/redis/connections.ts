import type { Cluster, Redis } from 'ioredis';
import { connectionClosed, hasCode } from '../core/errors.js';
import type { RedisMqError } from '../core/errors.js';
import type { RedisMqStatus, Reporting } from '../core/events.js';
import type { CommonSettings } from '../core/settings.js';
import { ignore, retryWhileUnavailable } from '../core/timing.js';
import { Clock } from './clock.js';
import { isWorthWaiting } from './failures.js';
import { Keys } from '../wire/keys.js';
import { Link } from './link.js';
import type { LinkListener } from './link.js';
import { findRefusedCertificate, refuseUnlessServing } from './readiness.js';
import { StartWait } from './start-wait.js';
import { topologyOf } from './topology.js';
import type { Topology } from './topology.js';

/** Keeps a command in flight now and then, so that a connection that died silently times out. */
const HEARTBEAT_MS = 2000;

/** What a node must give to count as reached. A Cluster that is down still answers. */
type Needed = 'service' | 'an answer';

/** All of one server's, client's or admin's connections to Redis. */
export class Connections {
  readonly keys: Keys;
  readonly topology: Topology;
  readonly startWait: StartWait;
  private readonly shared = new Map<string, Link>();
  private readonly dedicated = new Set<Link>();
  private readonly down = new Set<string>();
  private readonly beats = new Set<() => void>();
  private readonly clocks = new Map<string, Clock>();
  private heartbeat: NodeJS.Timeout | undefined;
  private connecting: Promise<void> | undefined;
  private isAwaited = false;
  hasConnected = false;
  isClosed = false;

  constructor(
    settings: CommonSettings,
    readonly reporting: Reporting,
    private readonly onStatus: (status: RedisMqStatus) => void = ignore,
  ) {
    this.topology = topologyOf(settings.connection);
    this.keys = new Keys(this.topology.keyPrefix + settings.prefix, this.topology.database);
    this.startWait = new StartWait(this.topology.address);
  }

  get isDown(): boolean {
    return this.down.size > 0;
  }

  /** Makes one attempt. After the first success, the connections look after themselves. */
  connect(needed: Needed = 'service'): Promise<void> {
    return (this.connecting ??= this.firstContact(needed).catch((error: unknown) => {
      this.connecting = undefined;
      throw error;
    }));
  }

  /** Says, once, that someone waits for a Redis that has never answered. */
  reportWaiting(error: unknown): void {
    if (this.hasConnected || this.isAwaited || this.isClosed) return;
    if (!hasCode(error, 'UNAVAILABLE')) return;
    this.isAwaited = true;
    this.reporting.log.write('warn', `${error.message} Waiting for it.`);
    this.onStatus('reconnecting');
    this.reporting.events.emit('error', error);
    // The status must come right even if whoever waits gives up first.
    retryWhileUnavailable(
      () => this.connect(),
      () => !this.isClosed,
    ).catch(ignore);
  }

  /** The shared connection to the node that holds `key`. Nothing may block on it for long. */
  linkFor(key: string): Link {
    return this.linkTo(this.topology.addressOf(key));
  }

  /** The shared connections to all primaries. */
  links(): Link[] {
    return this.topology.primaries().map((address) => this.linkTo(address));
  }

  /** A connection of the caller's own, for subscriptions and for commands that block. */
  openLink(address: string, blockMs: number, listener: LinkListener = {}): Link {
    const link = this.createLink(address, blockMs, {
      onReady: () => listener.onReady?.(link),
      onTrouble: (error, isDown) => {
        this.topology.refresh();
        listener.onTrouble?.(error, isDown);
      },
    });
    this.dedicated.add(link);
    return link;
  }

  closeLink(link: Link): Promise<void> {
    this.dedicated.delete(link);
    return link.close();
  }

  onHeartbeat(beat: () => void): void {
    this.beats.add(beat);
  }

  /** The clock of the node that holds `key`. Deadlines cross machines, whose own clocks may disagree. */
  now(key = '', deadline?: number): number {
    return this.clockOf(this.topology.addressOf(key)).now(deadline);
  }

  unwrap(): Redis | Cluster {
    return this.topology.cluster ?? this.linkFor('').redis;
  }

  async close(): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    clearInterval(this.heartbeat);
    this.startWait.close();
    this.topology.close();
    await Promise.all([...this.shared.values(), ...this.dedicated].map((link) => link.close()));
    this.onStatus('disconnected');
  }

  private async firstContact(needed: Needed): Promise<void> {
    try {
      await this.reachAnyNode(needed);
    } catch (error) {
      const guides = isWorthWaiting(error) ? this.topology.tlsGuides() : [];
      throw (await findRefusedCertificate(guides, this.topology.address)) ?? error;
    }
    if (this.isClosed) throw connectionClosed();
    this.hasConnected = true;
    this.heartbeat = setInterval(() => this.beat(), HEARTBEAT_MS);
    if (this.isAwaited) {
      this.reporting.log.write('log', `Connected to Redis at ${this.topology.address}.`);
    }
    this.onStatus('connected');
    this.reporting.events.emit('connect');
  }

  private async reachAnyNode(needed: Needed): Promise<void> {
    if (this.isClosed) throw connectionClosed();
    await this.topology.discover();
    const contacts = this.links().map(async (link) => {
      await link.ready();
      if (needed === 'service') await refuseUnlessServing(link, this.topology.isCluster);
      await this.clockOf(link.address).sample(link);
    });
    await Promise.any(contacts).catch((failures: unknown) => {
      throw (failures as AggregateError).errors[0];
    });
  }

  private clockOf(address: string): Clock {
    let clock = this.clocks.get(address);
    if (clock === undefined) {
      clock = new Clock([...this.clocks.values()].find(({ isSet }) => isSet));
      this.clocks.set(address, clock);
    }
    return clock;
  }

  private createLink(address: string, blockMs: number, listener: LinkListener): Link {
    if (this.isClosed) throw connectionClosed();
    const { topology } = this;
    return new Link(topology.open(address), address, blockMs + topology.silenceMs, listener);
  }

  private linkTo(address: string): Link {
    let link = this.shared.get(address);
    if (link === undefined) {
      link = this.createLink(address, 0, {
        onReady: () => this.markUp(address),
        onTrouble: (error, isDown) => {
          this.topology.refresh();
          if (isDown) this.markDown(address, error);
        },
      });
      this.shared.set(address, link);
    }
    return link;
  }

  private markDown(address: string, error: RedisMqError): void {
    if (!this.hasConnected || this.down.has(address)) return;
    this.down.add(address);
    if (this.down.size > 1) return;
    this.reporting.log.write('warn', `${error.message} Reconnecting.`);
    this.onStatus('reconnecting');
    this.reporting.events.emit('disconnect', error);
    this.reporting.events.emit('error', error);
  }

  private markUp(address: string): void {
    if (!this.down.delete(address) || this.down.size > 0) return;
    this.reporting.log.write('log', 'Reconnected to Redis.');
    this.onStatus('connected');
    this.reporting.events.emit('reconnect');
  }

  private beat(): void {
    const primaries = this.topology.primaries();
    for (const [address, link] of this.shared) {
      if (link.isReady) {
        this.clockOf(address).sample(link).catch(ignore);
      } else if (!primaries.includes(address)) {
        this.shared.delete(address);
        this.markUp(address);
        void link.close();
      }
    }
    for (const beat of this.beats) beat();
  }
}
