import { hasCode, quote, RedisMqError } from '../core/errors.js';
import type { Broker, Mode } from '../core/mode.js';
import type { RedisMqMode } from '../core/options.js';
import type { CommonSettings } from '../core/settings.js';
import type { Connections } from '../redis/connections.js';
import { refuseEviction } from '../redis/eviction.js';
import { isWorthWaiting } from '../redis/failures.js';
import { reportPersistence } from '../redis/persistence.js';
import { findAbsent, isWatchable } from '../redis/presence.js';
import { agreeOnMode, disagreement } from './agreement.js';
import { findObstacle } from './probe.js';

type Role = 'producer' | 'consumer';

interface Choice {
  usable: [RedisMqMode, ...RedisMqMode[]];
  /** Why the first mode that was asked for cannot be used. */
  obstacle: string | undefined;
}

/** Connects, and finds each pattern's mode. */
export class RedisBroker implements Broker {
  private readonly choices = new Map<Role, Promise<Choice>>();
  private readonly modes = new Map<RedisMqMode, Mode>();
  /** The nodes whose eviction policy has been accepted. */
  private readonly vetted = new Set<string>();
  private startEndsAt = -Infinity;

  constructor(
    private readonly connections: Connections,
    private readonly settings: CommonSettings,
    private readonly createMode: (name: RedisMqMode) => Mode,
  ) {}

  get isDown(): boolean {
    return this.connections.isDown;
  }

  get obstacle(): RedisMqError | undefined {
    return this.connections.obstacle;
  }

  get address(): string {
    return this.connections.topology.address;
  }

  reportPersistence(): Promise<void> {
    return reportPersistence(this.connections.links(), this.connections.reporting.log);
  }

  async connect(): Promise<void> {
    const { startTimeoutMs } = this.settings;
    this.startEndsAt = performance.now() + startTimeoutMs;
    const { startWait } = this.connections;
    if (startTimeoutMs === 0) await startWait.once(() => this.attempt());
    else await this.keepTrying(() => this.attempt(), startTimeoutMs);
  }

  async modeOf(pattern: string, role: Role): Promise<Mode> {
    try {
      return await this.findMode(pattern, role);
    } catch (error) {
      // A producer tries again by itself, until each message's own deadline.
      if (role === 'producer') this.connections.reportWaiting(error);
      // The shard of a consumer's pattern may come up later than the node that answered first.
      const leftMs = Math.ceil(this.startEndsAt - performance.now());
      if (role === 'producer' || leftMs <= 0 || !isWorthWaiting(error)) throw error;
      return this.keepTrying(() => this.findMode(pattern, role), leftMs);
    }
  }

  canWatch = isWatchable;

  absent(consumers: readonly string[]): Promise<string[]> {
    return findAbsent(this.connections, consumers);
  }

  now(pattern: string | undefined, deadline?: number): number {
    return this.connections.now(pattern && this.connections.keys.queue(pattern), deadline);
  }

  unwrap(): unknown {
    return this.connections.unwrap();
  }

  close(): Promise<void> {
    return this.connections.close();
  }

  private keepTrying<T>(work: () => Promise<T>, limitMs: number): Promise<T> {
    const { connections } = this;
    return connections.startWait.repeat(work, limitMs, (error) => connections.reportWaiting(error));
  }

  private async attempt(): Promise<void> {
    await this.connections.connect();
    const { allowEviction, modes } = this.settings;
    if (allowEviction || modes[0] === 'pubsub') return;
    const { connections, vetted } = this;
    const links = connections.links().filter(({ address }) => !vetted.has(address));
    // A node that is down is waited for only once, and looked at when a later pattern finds it up.
    if (vetted.size === 0) await Promise.allSettled(links.map((link) => link.ready()));
    const reached = links.filter((link) => link.isReady);
    await Promise.all(reached.map((link) => refuseEviction(link, connections.reporting.log)));
    for (const { address } of reached) vetted.add(address);
  }

  private async findMode(pattern: string, role: Role): Promise<Mode> {
    await this.attempt();
    const { modes, prefix } = this.settings;
    const isOnlyPubSub = modes.length === 1 && modes[0] === 'pubsub';
    // Its channels may be countless, so such a producer checks only when nobody hears it.
    if (isOnlyPubSub && role === 'producer') return this.mode('pubsub');

    const { usable, obstacle } = await this.choose(pattern, role);
    const proposal = { pattern, channel: prefix + pattern, usable, role };
    const agreed = await agreeOnMode(this.connections, proposal).catch((error: unknown) => {
      if (isOnlyPubSub && hasCode(error, 'FORBIDDEN')) return 'pubsub';
      throw error;
    });
    const name = usable.find((candidate) => candidate === agreed);
    if (name === undefined) throw disagreement(this.connections, pattern, agreed, usable, obstacle);
    if (name !== modes[0]) {
      const reason = obstacle ?? `${quote(pattern)} already does`;
      const line = `Using mode "${name}" in place of "${modes[0]}": ${reason}.`;
      this.connections.reporting.log.once('warn', line, `fallback to ${name}`);
    }
    return this.mode(name);
  }

  private mode(name: RedisMqMode): Mode {
    const mode = this.modes.get(name) ?? this.createMode(name);
    this.modes.set(name, mode);
    return mode;
  }

  private choose(pattern: string, role: Role): Promise<Choice> {
    let choice = this.choices.get(role);
    if (choice === undefined) {
      choice = this.probeModes(pattern, role);
      this.choices.set(role, choice);
      choice.catch(() => this.choices.delete(role));
    }
    return choice;
  }

  private async probeModes(pattern: string, role: Role): Promise<Choice> {
    const { modes } = this.settings;
    const obstacles = await Promise.all(
      modes.map((mode) => findObstacle(this.connections, mode, pattern, role)),
    );
    const [first, ...others] = modes.filter((_, index) => obstacles[index] === undefined);
    if (first !== undefined) return { usable: [first, ...others], obstacle: obstacles[0] };
    const reasons = modes.map(
      (mode, index) => `Mode "${mode}" cannot be used: ${obstacles[index] ?? ''}.`,
    );
    throw new RedisMqError(
      'FORBIDDEN',
      `${reasons.join(' ')} Allow the command, or name another mode in "fallback", such as ['list'].`,
    );
  }
}
