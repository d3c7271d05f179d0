import { messageOf } from '../core/errors.js';
import type { RedisMqInstrumentation } from '../core/instrumentation.js';
import type { Log } from '../core/log.js';
import { dataOf, packetOf } from '../core/message.js';
import type { Headers, Message } from '../core/message.js';
import type { QueueSettings } from '../core/options.js';
import { PRODUCER_DEFAULTS } from '../core/settings.js';
import type { Forward } from '../engine/forwarder.js';
import type { Jobs, Outcome, Task } from '../engine/job.js';
import type { Services } from '../engine/worker.js';
import type { RedisMqContext } from './context.js';
import { shortHash } from './handlers.js';
import type { Handler } from './handlers.js';
import { Invocation } from './invocation.js';
import { encode } from './outgoing.js';
import type { Encoding, Packet } from './outgoing.js';
import type { ResponseParts } from './response.js';

/** A pattern's handlers, by the decorator that they have. */
export interface Handlers {
  events: Handler[];
  request: Handler | undefined;
}

/** Who forwards, on behalf of which messages, and how many they have forwarded to each pattern. */
export interface ForwardSource {
  handler: Handler;
  jobs: Jobs;
  counts: Map<string, number>;
}

/** What all endpoints of a server share. The hooks may be set at any time. */
export interface Pipeline {
  serializer: ResponseParts['serializer'];
  deserializer: { deserialize(value: unknown, options: object): unknown } | undefined;
  instrumentation: RedisMqInstrumentation | undefined;
  onStart: ((context: RedisMqContext, run: () => Promise<unknown>) => unknown) | undefined;
  onEnd: ((context: RedisMqContext) => void) | undefined;
  routeOf(pattern: unknown): string;
  log: Log;
}

/** One pattern's way into Nest: deserializer, hooks, then the handlers. */
export class Endpoint implements ResponseParts {
  readonly contextArgs: readonly [string];
  readonly maxMessageBytes: number;
  readonly serializer: Pipeline['serializer'];
  readonly log: Log;
  private readonly forwardEncoding: Encoding;
  private readonly forEvents: readonly Handler[];
  private readonly forRequests: readonly Handler[];

  constructor(
    readonly settings: QueueSettings,
    { events, request }: Handlers,
    readonly services: Services,
    private readonly pipeline: Pipeline,
  ) {
    this.contextArgs = Object.freeze([settings.pattern] as const);
    this.maxMessageBytes = settings.maxMessageBytes;
    this.serializer = pipeline.serializer;
    this.forwardEncoding = {
      ...PRODUCER_DEFAULTS,
      maxMessageBytes: this.maxMessageBytes,
      serializer: pipeline.serializer,
    };
    this.log = pipeline.log;
    this.forRequests = request ? [request] : [];
    this.forEvents = events.length > 0 ? events : this.forRequests;
  }

  handlersFor(isRequest: boolean): readonly Handler[] {
    return isRequest ? this.forRequests : this.forEvents;
  }

  handle(task: Task): void {
    const invocation = new Invocation(task, this);
    const reject = (error: unknown): void => invocation.reject(error);
    const { refusal } = task.jobs[0];
    if (refusal) {
      invocation.reject(refusal, { status: 'error', message: refusal.message });
      return;
    }
    if (this.pipeline.deserializer) {
      Promise.all(task.jobs.map(({ message }) => this.deserialize(message))).then(
        (items) => this.enter(invocation, this.settings.batch ? items : items[0]),
        reject,
      );
      return;
    }
    let data;
    try {
      data = this.settings.batch
        ? task.jobs.map((job) => dataOf(job.message))
        : dataOf(task.jobs[0].message);
    } catch (error) {
      reject(error);
      return;
    }
    this.enter(invocation, data);
  }

  prepareForward(
    { handler, jobs, counts }: ForwardSource,
    target: unknown,
    data: unknown,
  ): Forward {
    const [job] = jobs;
    const pattern = this.pipeline.routeOf(target);
    const headers: Headers = { ...job.message.headers };
    const onResult = this.pipeline.instrumentation?.sending({
      pattern,
      operation: 'forward',
      headers,
    });
    const metadata = Object.keys(headers).length > 0 ? headers : undefined;
    // A batch may come back with other items, and then what it forwards is not a repeat.
    const ref =
      jobs.length > 1
        ? shortHash(jobs.map(({ delivery }) => delivery.ref).join())
        : job.delivery.ref;
    const author = this.settings.hasSiblings ? `${handler.id}/` : '';
    const source = `${this.settings.group}/${this.settings.pattern}/${ref}/${author}`;
    const number = counts.get(source + pattern) ?? 0;
    counts.set(source + pattern, number + 1);
    try {
      const packet = { pattern: target, data, metadata };
      const { message, features } = encode(packet, this.forwardEncoding, job.message.key);
      return { message, features, pattern, origin: `${source}${number}`, onResult };
    } catch (error) {
      onResult?.({ error });
      throw error;
    }
  }

  private async deserialize(message: Message): Promise<unknown> {
    const { pattern } = this.settings;
    const { headers, reply, channel = pattern } = message;
    const given = packetOf(message, pattern);
    const packet = (await this.pipeline.deserializer?.deserialize(given, { channel })) as Packet;
    if (packet.metadata) message.headers = { ...packet.metadata, ...headers };
    // In Pub/Sub a serializer's output is the whole message, so only now can its id be seen.
    if (
      !reply &&
      this.settings.answersRequests &&
      message.channel !== undefined &&
      packet.id !== undefined
    ) {
      message.reply = { to: `${channel}.reply`, requestId: packet.id, isPlain: true };
    }
    return packet.data;
  }

  private enter(invocation: Invocation, data: unknown): void {
    const { instrumentation, onStart, onEnd } = this.pipeline;
    const context = invocation.prepare();
    if (context === undefined) return;
    if (!instrumentation && !onStart && !onEnd) {
      invocation.run(data);
      return;
    }

    const { task } = invocation;
    const ended = new Promise<Outcome>((resolve) => {
      invocation.onEnd = (outcome) => {
        resolve(outcome);
        this.callEndHook(context);
      };
    });
    const fail = (error: unknown): void => invocation.fail(error);
    const run = async (): Promise<void> => {
      invocation.run(data);
      await ended;
    };
    const start = async (): Promise<{ error?: unknown; isPostponed?: boolean }> => {
      // A hook that fails before the handlers have ended fails the message.
      new Promise((resolve) => resolve(onStart ? onStart(context, run) : run())).catch(fail);
      const outcome = await ended;
      return 'error' in outcome
        ? { error: outcome.error }
        : { isPostponed: outcome.kind === 'later' };
    };
    if (!instrumentation) return void start();
    const messages = task.jobs.map(({ message, delivery }) => ({
      id: message.id,
      attempt: delivery.failures + 1,
      headers: message.headers ?? {},
    }));
    try {
      instrumentation.processing(
        { pattern: this.settings.pattern, group: this.settings.group, messages },
        start,
      );
    } catch (error) {
      fail(error);
    }
  }

  private callEndHook(context: RedisMqContext): void {
    try {
      this.pipeline.onEnd?.(context);
    } catch (error) {
      this.pipeline.log.once('error', `The processing end hook failed: ${messageOf(error)}`);
    }
  }
}
