import { messageOf } from '../core/errors.js';
import type { RedisMqInstrumentation } from '../core/instrumentation.js';
import type { Log } from '../core/log.js';
import { dataOf, deserialize } from '../core/message.js';
import type { Deserializer, Message } from '../core/message.js';
import type { QueueSettings } from '../core/settings.js';
import type { Services } from '../consumer/consumer.js';
import type { Outcome, Task } from '../consumer/job.js';
import { Forwarder } from '../features/forward/forwarder.js';
import type { Forwarding } from '../features/forward/forwards.js';
import type { RedisMqContext } from './context.js';
import type { Handler } from './handlers.js';
import { Invocation } from './invocation.js';
import type { InvocationScope } from './invocation.js';
import type { ResponseParts } from './response.js';

/** A pattern's handlers, by the decorator that they have. */
export interface Handlers {
  events: Handler[];
  request: Handler | undefined;
}

/** What all endpoints of a server share. The hooks may be set at any time. */
export interface Pipeline {
  serializer: ResponseParts['serializer'];
  deserializer: Deserializer | undefined;
  instrumentation: RedisMqInstrumentation | undefined;
  onStart: ((context: RedisMqContext, run: () => Promise<unknown>) => unknown) | undefined;
  onEnd: ((context: RedisMqContext) => void) | undefined;
  routeOf: (pattern: unknown) => string;
  log: Log;
}

/** One pattern's way into Nest: deserializer, hooks, then the handlers. */
export class Endpoint implements InvocationScope {
  readonly contextArgs: readonly [string];
  readonly maxMessageBytes: number;
  readonly serializer: Pipeline['serializer'];
  readonly forwarding: Forwarding;
  private readonly settings: QueueSettings;
  private readonly forEvents: readonly Handler[];
  private readonly forRequests: readonly Handler[];

  constructor(
    { events, request }: Handlers,
    readonly services: Services,
    private readonly pipeline: Pipeline,
  ) {
    const { settings, producer, readEpoch } = services;
    const { maxMessageBytes } = settings;
    const { serializer, instrumentation, routeOf } = pipeline;
    this.settings = settings;
    this.contextArgs = Object.freeze([settings.pattern] as const);
    this.maxMessageBytes = maxMessageBytes;
    this.serializer = serializer;
    this.forwarding = {
      ...{ settings, instrumentation, routeOf },
      forwarder: new Forwarder(producer, readEpoch),
      encoding: { ...producer.settings, maxMessageBytes, serializer },
    };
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
    const { deserializer } = this.pipeline;
    const takesArrays = this.settings.itemsPerCall !== undefined;
    if (deserializer) {
      Promise.all(task.jobs.map(({ message }) => this.deserialize(message, deserializer))).then(
        (items) => this.enter(invocation, takesArrays ? items : items[0]),
        reject,
      );
      return;
    }
    let data;
    try {
      data = takesArrays
        ? task.jobs.map((job) => dataOf(job.message))
        : dataOf(task.jobs[0].message);
    } catch (error) {
      reject(error);
      return;
    }
    this.enter(invocation, data);
  }

  private async deserialize(message: Message, deserializer: Deserializer): Promise<unknown> {
    const { pattern } = this.settings;
    const { reply, channel = pattern } = message;
    const packet = await deserialize(message, pattern, deserializer);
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
      Promise.try(() => (onStart ? onStart(context, run) : run())).catch(fail);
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
