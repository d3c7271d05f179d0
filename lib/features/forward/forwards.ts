import type { Effects, Jobs } from '../../consumer/job.js';
import { RedisMqError } from '../../core/errors.js';
import type { RedisMqInstrumentation } from '../../core/instrumentation.js';
import type { Headers } from '../../core/message.js';
import { shortHash } from '../../core/names.js';
import type { QueueSettings } from '../../core/settings.js';
import { encode } from '../../producer/encoding.js';
import type { Encoding } from '../../producer/encoding.js';
import type { Forward, Forwarder } from './forwarder.js';

const NOT_FORWARDED = new RedisMqError(
  'CANCELLED',
  'Not forwarded, since the handler did not succeed.',
);

/** What one pattern's handlers forward with. */
export interface Forwarding {
  settings: QueueSettings;
  forwarder: Forwarder;
  encoding: Encoding;
  instrumentation: RedisMqInstrumentation | undefined;
  routeOf(pattern: unknown): string;
}

/** What one handler call has forwarded, until it is known whether the handler succeeded. */
export class Forwards implements Effects {
  private readonly all: Forward[] = [];
  /** How many forwards each item has made to each pattern. */
  private readonly counts = new Map<string, number>();

  constructor(
    private readonly forwarding: Forwarding,
    private readonly handlerId: string,
  ) {}

  /** `jobs` are those on whose behalf it is sent. Throws if it cannot be sent. */
  add(jobs: Jobs, target: unknown, data: unknown): void {
    const { encoding, instrumentation } = this.forwarding;
    const [{ message: source }] = jobs;
    const pattern = this.forwarding.routeOf(target);
    const headers: Headers = { ...source.headers };
    const onResult = instrumentation?.sending({ pattern, operation: 'forward', headers });
    const metadata = Object.keys(headers).length > 0 ? headers : undefined;
    const origin = this.nextOrigin(jobs, pattern);
    try {
      const { message, needs } = encode({ pattern: target, data, metadata }, encoding, source.key);
      this.all.push({ message, needs, pattern, origin, onResult });
    } catch (error) {
      onResult?.({ error });
      throw error;
    }
  }

  commit(jobs: Jobs): Promise<void> {
    return this.all.length > 0 ? this.forwarding.forwarder.send(this.all, jobs) : Promise.resolve();
  }

  discard(): void {
    for (const { onResult } of this.all) onResult?.({ error: NOT_FORWARDED });
  }

  private nextOrigin(jobs: Jobs, target: string): string {
    const { group, pattern, hasSiblings } = this.forwarding.settings;
    // A batch may come back with other items, and then what it forwards is not a repeat. Nor is it
    // if a Redis that has forgotten one message gives its ref to another.
    const names = jobs.map(({ delivery }) => `${delivery.ref}~${delivery.digest?.() ?? ''}`);
    const ref = names.length > 1 ? shortHash(names.join()) : names.join();
    const source = `${group}/${pattern}/${ref}/${hasSiblings ? `${this.handlerId}/` : ''}`;
    const number = this.counts.get(source + target) ?? 0;
    this.counts.set(source + target, number + 1);
    return `${source}${number}`;
  }
}
