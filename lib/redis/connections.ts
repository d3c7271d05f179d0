import type { Cluster, Redis } from 'ioredis';
import { destinationOf } from '../core/connection.js';
import { connectionClosed, hasCode, isRefusal, Refusal } from '../core/errors.js';
import type { RedisMqError } from '../core/errors.js';
import type { RedisMqStatus, Reporting } from '../core/events.js';
import type { CommonSettings } from '../core/settings.js';
import { ignore, retryWhileUnavailable } from '../core/timing.js';
import { Clients } from './clients.js';
import { Clock } from './clock.js';
import { Credentials } from './credentials.js';
import { translate, isWorthWaiting, refusalOfRedirect } from './failures.js';
import { findHashing } from './hashing.js';
import { Keys } from '../wire/keys.js';
import { BLOCK_MS, Link } from './link.js';
import type { LinkListener } from './link.js';
import { Outage } from './outage.js';
import { findRefusal, refuseUnlessServing } from './readiness.js';
import { StartWait } from './start-wait.js';
import { topologyOf } from './topology.js';
import type { Topology } from './topology.js';

/** Keeps a command in flight now and then, so that a connection that died silently times out. */
const HEARTBEAT_MS = 2000;

/** What a node must give to count as reached. A Cluster that is down still answers. */
type Needed = 'service' | 'an answer';

type Use = 'subscriptions' | number;

/** All of one server's, client's or admin's connections to Redis. */
export class Connections {
  readonly keys: Keys;
  readonly topology: Topology;
  readonly startWait: StartWait;
  private readonly shared = new Map<string, Link>();
  private readonly dedicated = new Set<Link>();
  private readonly outage: Outage;
  private readonly clients: Clients;
  private readonly credentials: Credentials | undefined;
  private readonly runsScripts: boolean;
  private readonly mayUsePubSub: boolean;
  private readonly beats = new Set<() => void>();
  private readonly clocks = new Map<string, Clock>();
  /** The last MOVED that could not be followed. If it was for the inbox, no caller has seen it. */
  private redirect: { error: RedisMqError; at: number } | undefined;
  private heartbeat: NodeJS.Timeout | undefined;
  private connecting: Promise<void> | undefined;
  private isAwaited = false;
  /** Whether one script may use the keys of several patterns. It is set on connecting. */
  spansSlots = false;
  hasConnected = false;
  isClosed = false;

  constructor(
    settings: CommonSettings,
    readonly reporting: Reporting,
    private readonly onStatus: (status: RedisMqStatus) => void = ignore,
  ) {
    const destination = destinationOf(settings.connection);
    const username = destination.options.username as string | undefined;
    this.credentials = settings.credentials && new Credentials(settings.credentials, username);
    this.clients = new Clients(this.credentials, reporting.log);
    this.topology = topologyOf(destination, this.credentials);
    this.keys = new Keys(this.topology.keyPrefix + settings.prefix, this.topology.database);
    this.startWait = new StartWait(this.topology.address, () => this.obstacle);
    this.outage = new Outage(reporting, onStatus);
    this.runsScripts = settings.modes.some((mode) => mode !== 'pubsub');
    this.mayUsePubSub = settings.modes.includes('pubsub');
  }

  get isDown(): boolean {
    return this.outage.isOn;
  }

  /** Why one of the connections cannot be used just now, if that is known. */
  get obstacle(): RedisMqError | undefined {
    const { cause } = this.outage;
    if (cause && isRefusal(cause)) return cause;
    if (cause ?? !this.hasConnected) return this.credentials?.obstacle ?? cause;
    const { redirect } = this;
    return redirect && performance.now() - redirect.at < HEARTBEAT_MS ? redirect.error : undefined;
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

  /** A connection of the caller's own: for subscriptions, or for commands that block that many milliseconds. */
  openLink(address: string, use: Use, listener: LinkListener = {}): Link {
    const link: Link = this.createLink(address, use, {
      onReady: () => {
        listener.onReady?.(link);
        this.outage.markUp(link);
      },
      onTrouble: (error, isDown) => {
        this.topology.refresh();
        if (isDown && this.outage.isOn) this.markDown(link, error);
        listener.onTrouble?.(error, isDown);
      },
      onUnreachable: (error) => this.markDown(link, error),
    });
    this.dedicated.add(link);
    return link;
  }

  closeLink(link: Link): Promise<void> {
    this.dedicated.delete(link);
    this.outage.markUp(link);
    return link.close();
  }

  onHeartbeat(beat: () => void): void {
    this.beats.add(beat);
  }

  /** The clock of the node that holds `key`. Deadlines cross machines, whose own clocks may disagree. */
  now(key = '', deadline?: number): number {
    return this.clockFor(key).now(deadline);
  }

  clockFor(key: string): Clock {
    return this.clockOf(this.topology.addressOf(key));
  }

  /** Resolves once that node's clock can be relied on again after a time of disuse. */
  freshenClock(key: string): Promise<void> {
    return this.clockFor(key).freshen(this.linkFor(key));
  }

  unwrap(): Redis | Cluster {
    return this.topology.cluster ?? this.linkFor('').redis;
  }

  async close(): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    clearInterval(this.heartbeat);
    this.startWait.close();
    this.outage.close();
    this.topology.close();
    await Promise.all([...this.shared.values(), ...this.dedicated].map((link) => link.close()));
    this.onStatus('disconnected');
  }

  private async firstContact(needed: Needed): Promise<void> {
    try {
      await this.reachAnyNode(needed);
    } catch (error) {
      const guides = isWorthWaiting(error) && !isRefusal(error) ? this.topology.guides(error) : [];
      throw (await findRefusal(guides, this.topology.address)) ?? error;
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
      if (!this.runsScripts || this.topology.isCluster) return;
      const { spansSlots, countsLastTag } = await findHashing(link, this.keys);
      [this.spansSlots, this.keys.countsLastTag] = [spansSlots, countsLastTag];
    });
    await Promise.any(contacts).catch((failures: unknown) => {
      const [first] = (failures as AggregateError).errors as Error[];
      throw first ?? translate('it names no primary', this.topology.address);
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

  private createLink(address: string, use: Use, listener: LinkListener): Link {
    if (this.isClosed) throw connectionClosed();
    const { topology } = this;
    const subscribes = use === 'subscriptions';
    const redis = this.clients.create(topology.optionsFor(address), address, subscribes);
    const link = new Link(redis, address, topology.silenceMs, listener, (failure) =>
      this.interpret(failure),
    );
    link.blocksMs = subscribes ? 0 : use;
    return link;
  }

  /** Whether a failure will pass depends on how the transport connects. */
  private interpret(failure: RedisMqError): RedisMqError {
    if (failure.code === 'AUTHENTICATION' && this.credentials?.wasAccepted) {
      return new Refusal(failure.message);
    }
    const error = this.topology.isCluster ? undefined : refusalOfRedirect(failure);
    if (error) this.redirect = { error, at: performance.now() };
    return error ?? failure;
  }

  private linkTo(address: string): Link {
    const known = this.shared.get(address);
    if (known) return known;
    const link: Link = this.createLink(address, 0, {
      onReady: () => this.outage.markUp(link),
      onTrouble: (error, isDown) => {
        this.topology.refresh();
        if (!isDown) return;
        this.markDown(link, error);
        for (const other of this.dedicated) {
          // A read that blocks for long would be the last to learn that the node is gone.
          if (other.address === address && other.blocksMs > BLOCK_MS) other.drop(error);
        }
      },
    });
    this.shared.set(address, link);
    return link;
  }

  private markDown(link: Link, error: RedisMqError): void {
    if (!this.hasConnected || !this.topology.primaries().includes(link.address)) return;
    this.outage.markDown(link, error);
    // One that is still dialling may fail after the others are back, and is part of the same outage.
    for (const other of this.dedicated) {
      if (other.address === link.address && !other.isReady) this.outage.markDown(other, error);
    }
  }

  private beat(): void {
    const primaries = this.topology.primaries();
    for (const [address, link] of this.shared) {
      if (link.isReady) {
        const clock = this.clockOf(address);
        // Pub/Sub pushes its messages, which leaves no moment to ask the time first.
        const isTimeNeeded = clock.isInUse() || this.mayUsePubSub;
        (isTimeNeeded ? clock.sample(link) : link.use((redis) => redis.ping())).catch(ignore);
      } else if (!primaries.includes(address)) {
        this.shared.delete(address);
        void link.close();
      }
    }
    for (const link of this.outage.links()) {
      if (!primaries.includes(link.address)) this.outage.markUp(link);
    }
    for (const beat of this.beats) beat();
  }
}
