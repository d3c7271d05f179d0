import { isRefusal, quote, RedisMqError } from '../core/errors.js';
import type { IncomingReply, Outgoing } from '../core/message.js';
import { randomName } from '../core/names.js';
import type { Need } from '../core/needs.js';
import { Alarm, ignore } from '../core/timing.js';
import type { Buffered, ResultListener } from './buffered.js';
import type { Producer } from './producer.js';
import { Roster } from './roster.js';

/** Lets the buffer's error, which knows why a request never left, come first. */
const BUFFER_LEAD_MS = 5;

/** Nest's write packet. */
export interface ReplyPacket {
  response?: unknown;
  err?: unknown;
  isDisposed?: boolean | undefined;
}

/** One `send` that waits for its replies. */
class Call implements ResultListener {
  entry: Buffered | undefined;
  storedId: string | undefined;
  isCancelled = false;
  responder: string | undefined;
  nextIndex = 0;
  /** Replies that overtook an earlier one. */
  early: Map<number, ReplyPacket> | undefined;

  constructor(
    readonly id: string,
    readonly serial: number,
    readonly pattern: string,
    readonly deadline: number,
    readonly onPacket: (packet: ReplyPacket) => void,
    private readonly requests: Requests,
  ) {}

  stored(id: string): void {
    this.storedId = id;
    if (this.isCancelled) this.requests.withdraw(this);
  }

  failed(error: Error): void {
    this.requests.pass(this, { err: error });
  }
}

/** Matches replies to requests: from one responder, in order, and each once. */
export class Requests {
  private readonly idPrefix = `${randomName()}-`;
  private count = 0;
  /** In order of deadline, since all have the same timeout. */
  private readonly calls = new Roster<Call>();
  private readonly expiry = new Alarm(() => this.expire());

  constructor(
    private readonly producer: Producer,
    private readonly timeoutMs: number,
  ) {}

  newId(): string {
    return this.idPrefix + String(++this.count);
  }

  /** Returns a function that calls the request off. */
  send(
    id: string,
    pattern: string,
    message: Outgoing,
    needs: readonly Need[] | undefined,
    onPacket: (packet: ReplyPacket) => void,
  ): () => void {
    const call = new Call(
      id,
      this.serialOf(id),
      pattern,
      performance.now() + this.timeoutMs,
      onPacket,
      this,
    );
    message.request = { id, deadline: call.deadline };
    this.calls.add(call.serial, call);
    try {
      call.entry = this.producer.add(pattern, message, needs, call);
    } catch (error) {
      call.failed(error as Error);
    }
    if (!this.expiry.isSet) this.expiry.within(this.timeoutMs + BUFFER_LEAD_MS);
    return () => this.cancel(call);
  }

  receive({ requestId = '', from, index }: IncomingReply, packet: ReplyPacket): void {
    const call =
      typeof requestId === 'string' ? this.calls.get(this.serialOf(requestId)) : undefined;
    if (call?.id !== requestId || (call.responder ??= from ?? '') !== (from ?? '')) return;
    if (index !== undefined && index !== call.nextIndex) {
      if (index > call.nextIndex) (call.early ??= new Map()).set(index, packet);
      return;
    }
    for (let next: ReplyPacket | undefined = packet; next; next = call.early?.get(call.nextIndex)) {
      call.early?.delete(call.nextIndex);
      call.nextIndex++;
      this.pass(call, next);
    }
  }

  pass(call: Call, packet: ReplyPacket): void {
    const isLast = Boolean(packet.isDisposed) || Boolean(packet.err);
    if (isLast ? this.calls.delete(call.serial) : this.calls.get(call.serial))
      call.onPacket(packet);
  }

  withdraw({ pattern, id, storedId = '', responder }: Call): void {
    // Once it is being answered, there is only the handler to stop.
    const messageId = responder === undefined ? storedId : '';
    this.producer.use(pattern, (publisher) => publisher.withdraw?.(id, messageId)).catch(ignore);
  }

  close(): void {
    this.expiry.clear();
    const err = new RedisMqError('CLOSED', 'The client was closed before the reply arrived.');
    for (const call of this.calls) this.pass(call, { err });
  }

  private serialOf(id: string): number {
    return Number(id.slice(this.idPrefix.length));
  }

  private cancel(call: Call): void {
    if (!this.calls.delete(call.serial)) return;
    call.isCancelled = true;
    if (call.storedId !== undefined) this.withdraw(call);
    else if (call.entry?.isSent === false) call.entry.listener = undefined;
  }

  private expire(): void {
    for (const call of this.calls) {
      const leftMs = call.deadline + BUFFER_LEAD_MS - performance.now();
      if (leftMs > 0) {
        this.expiry.within(leftMs);
        return;
      }
      this.pass(call, { err: this.lateError(call) });
    }
  }

  private lateError({ pattern, responder }: Call): RedisMqError {
    const { obstacle } = this.producer;
    const [problem, usualFix] =
      responder === undefined
        ? ['got no reply', 'Check that a service with a @MessagePattern for it is running.']
        : ['was not answered in full', 'Raise "timeoutMs" for long replies.'];
    // A node that is merely away may have nothing to do with this request.
    const advice = [obstacle?.message, obstacle && isRefusal(obstacle) ? undefined : usualFix];
    return new RedisMqError(
      'TIMEOUT',
      `After ${this.timeoutMs} ms, the request to ${quote(pattern)} ${problem}. ${advice.filter(Boolean).join(' ')}`,
      obstacle,
    );
  }
}
