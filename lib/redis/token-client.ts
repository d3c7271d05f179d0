import { Redis } from 'ioredis';
import type { RedisOptions } from 'ioredis';
import { Alarm, ignore } from '../core/timing.js';
import { renewalTimeOf, sendLogin } from './credentials.js';
import type { Credentials, Login } from './credentials.js';

/** How soon to ask again after a renewal has failed, at the latest. */
const RETRY_MS = 5000;

/** A client that asks for its login each time it connects, and logs in anew before that expires. */
export class TokenClient extends Redis {
  /** On the monotonic clock. The new login would wait behind a command that blocks past this. */
  renewAt = Infinity;
  private readonly redial = new Alarm(() => void this.connect().catch(ignore));
  private readonly renewal = new Alarm(() => void this.renew());
  private login: Login | undefined;
  private dialling: Promise<void> | undefined;
  private isEnded = false;

  constructor(
    options: RedisOptions & { replyMapping: 'legacy' },
    private readonly credentials: Credentials,
    private readonly retryDelay: (tries: number) => number,
    private readonly onRenewalFailure: (error: unknown) => void,
  ) {
    super(options);
    this.on('close', () => this.renewal.clear()).on('ready', () => {
      credentials.wasAccepted = true;
      this.planRenewal(Infinity);
    });
  }

  /** ioredis reconnects through this method too. */
  override connect(): Promise<void> {
    return (this.dialling ??= this.dial());
  }

  override disconnect(reconnect = false): void {
    this.isEnded ||= !reconnect;
    if (this.isEnded) for (const alarm of [this.redial, this.renewal]) alarm.clear();
    super.disconnect(reconnect);
  }

  private async dial(): Promise<void> {
    try {
      this.login = await this.credentials.ask();
    } catch (error) {
      if (this.isEnded) return;
      this.redial.within(this.retryDelay(Infinity));
      this.emit('error', error);
      throw error;
    } finally {
      this.dialling = undefined;
    }
    if (this.isEnded) return;
    const { username, password } = this.login;
    Object.assign(this.options, { username, password });
    await super.connect();
  }

  private planRenewal(withinMs: number): void {
    if (this.login === undefined || this.isEnded) return;
    const now = performance.now();
    this.renewAt = Math.min(renewalTimeOf(this.login), now + withinMs);
    this.renewal.clear();
    if (this.renewAt !== Infinity) this.renewal.within(this.renewAt - now);
  }

  private async renew(): Promise<void> {
    const { stream, login: old } = this;
    const isCurrent = (): boolean => this.stream === stream && this.status === 'ready';
    try {
      const login = await this.credentials.ask();
      if (!isCurrent()) return;
      if (login.password !== old?.password || login.username !== old.username) {
        await this.logIn(login);
      }
      if (!isCurrent()) return;
      this.login = login;
      this.planRenewal(Infinity);
    } catch (error) {
      if (!isCurrent() || this.isEnded) return;
      // The old login may well hold until the next try.
      this.onRenewalFailure(error);
      this.planRenewal(RETRY_MS);
    }
  }

  private async logIn(login: Login): Promise<void> {
    // In RESP2, which is all that ioredis 5 speaks, a subscriber may not send AUTH.
    if (this.mode === 'subscriber') this.disconnect(true);
    else await sendLogin(this, login);
  }
}
