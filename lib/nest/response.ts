import { messageOf } from '../core/errors.js';
import { refuseOpaque } from '../core/json.js';
import { byteLength, tooLarge, toUncheckedBody } from '../core/message.js';
import type { ReplyAddress } from '../core/message.js';
import type { Job, Writes } from '../consumer/job.js';
import type { ReplyPacket } from '../producer/requests.js';
import type { Services } from '../consumer/consumer.js';
import { withoutSignal } from './exceptions.js';

/** How long to keep a reply whose request named no deadline. */
const DEFAULT_DEADLINE_MS = 30_000;

export const INTERNAL_ERROR = { status: 'error', message: 'Internal server error' };

export interface ResponseParts {
  readonly services: Services;
  maxMessageBytes: number;
  serializer: { serialize(packet: object): unknown } | undefined;
}

/** Turns what a handler gives into the replies to one request. */
export class Response {
  hasValue = false;
  private index = 0;
  private isOver = false;
  /** What a filter returns goes out as Nest would send it, even if it holds an Error. */
  private isFromFilter = false;
  /** Held until the end of the tick, so that it can travel together with the completion. */
  private held: { value: unknown } | undefined;
  private lastWrite: Writes | undefined;
  private allWrites: Writes | undefined;

  constructor(
    private readonly request: Job,
    private readonly address: ReplyAddress,
    private readonly parts: ResponseParts,
    /** Called if a value cannot be sent, which ends the reply. */
    private readonly onBroken: () => void,
  ) {}

  next(value: unknown, isLast: boolean, isFromFilter: boolean): void {
    const wasHolding = this.held !== undefined;
    this.flush();
    this.isFromFilter = isFromFilter;
    this.hasValue = true;
    this.held = { value };
    if (!isLast && !wasHolding) process.nextTick(() => this.flush());
  }

  /** Sends the completion or the error. Resolves when Redis has every reply. */
  end(failure?: { error: unknown }): Writes | undefined {
    if (failure) this.flush();
    const response = this.held?.value;
    this.held = undefined;
    // Nest's client takes a falsy error for none.
    if (failure)
      this.write({ err: withoutSignal(failure.error) || INTERNAL_ERROR, isDisposed: true });
    else this.write({ response, isDisposed: true });
    return this.allWrites;
  }

  /** Sends nothing more. */
  drop(): void {
    this.isOver = true;
  }

  private flush(): void {
    const { held } = this;
    this.held = undefined;
    if (held) this.write({ response: held.value });
  }

  private write(packet: ReplyPacket, mayFail = true): void {
    if (this.isOver) return;
    const { serializer, maxMessageBytes, services } = this.parts;
    const { address } = this;
    const isBase64 = !serializer && !address.isPlain && packet.response instanceof Uint8Array;
    if (isBase64) packet.response = Buffer.from(packet.response as Uint8Array).toString('base64');
    const whole =
      serializer || address.isPlain ? Object.assign(packet, { id: address.requestId }) : packet;
    let body;
    try {
      const serialized = serializer ? serializer.serialize(whole) : whole;
      body = toUncheckedBody(serialized);
      if (typeof body === 'string' && packet.err === undefined && !this.isFromFilter) {
        refuseOpaque(serializer ? serialized : packet.response, body);
      }
      if (mayFail && body.length * 3 > maxMessageBytes && byteLength(body) > maxMessageBytes) {
        throw tooLarge(byteLength(body), maxMessageBytes);
      }
    } catch (error) {
      const message = `The reply could not be sent. ${messageOf(error)}`;
      if (mayFail) this.write({ err: { status: 'error', message }, isDisposed: true }, false);
      this.isOver = true;
      if (!packet.isDisposed) queueMicrotask(this.onBroken);
      return;
    }
    this.isOver = packet.isDisposed === true;
    const expiresAt = this.request.message.expiresAt ?? services.now() + DEFAULT_DEADLINE_MS;
    const write = services.reply({
      address,
      ref: this.request.delivery.ref,
      index: this.index++,
      packet: body,
      isBase64,
      expiresAt,
    });
    if (write === this.lastWrite) return;
    this.lastWrite = write;
    const { allWrites } = this;
    this.allWrites = allWrites ? allWrites.then(() => write) : write;
  }
}
