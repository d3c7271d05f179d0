import { isRefusal } from '../core/errors.js';
import type { RedisMqError } from '../core/errors.js';
import type { RedisMqStatus, Reporting } from '../core/events.js';
import type { Link } from './link.js';

/** The connections that are down. It reports once when the first goes, and when the last is back. */
export class Outage {
  private readonly down = new Map<Link, RedisMqError>();
  private readonly reported = new Set<string>();

  constructor(
    private readonly reporting: Reporting,
    private readonly onStatus: (status: RedisMqStatus) => void,
  ) {}

  get isOn(): boolean {
    return this.down.size > 0;
  }

  /** The most telling of the reasons. */
  get cause(): RedisMqError | undefined {
    const errors = [...this.down.values()];
    return errors.find(isRefusal) ?? errors[0];
  }

  links(): Link[] {
    return [...this.down.keys()];
  }

  markDown(link: Link, error: RedisMqError): void {
    const isFirst = !this.isOn;
    this.down.set(link, error);
    // A connection just drops. Only the attempts to restore it show what someone has to fix.
    const isNews = isRefusal(error) && !this.reported.has(error.code);
    if (isNews) this.reported.add(error.code);
    if (!isFirst && !isNews) return;
    const { log, events } = this.reporting;
    log.write('warn', `${error.message} Reconnecting.`);
    if (isFirst) {
      this.onStatus('reconnecting');
      events.emit('disconnect', error);
    }
    events.emit('error', error);
  }

  markUp(link: Link): void {
    if (!this.down.delete(link) || this.isOn) return;
    this.reported.clear();
    this.reporting.log.write('log', 'Reconnected to Redis.');
    this.onStatus('connected');
    this.reporting.events.emit('reconnect');
  }

  /** Ends it without a word, since the connections are closed. */
  close(): void {
    this.down.clear();
  }
}
