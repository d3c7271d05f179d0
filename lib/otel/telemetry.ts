import { context, metrics, trace } from '@opentelemetry/api';
import type { MeterProvider, Tracer, TracerProvider } from '@opentelemetry/api';
import type { RedisMqAdmin } from '../nest/admin.js';
import * as is from '../core/checks.js';
import type {
  RedisMqEventSource,
  RedisMqInstrumentation,
  RedisMqProcessing,
  RedisMqSending,
} from '../core/instrumentation.js';
import {
  errorAttributes,
  merge,
  operationAttributes,
  queueAttributes,
  SCOPE,
} from './attributes.js';
import { observeBacklog } from './backlog.js';
import { Instruments } from './instruments.js';
import { markFailed, startProcessing, startSending } from './spans.js';

/** The options of {@link RedisMqTelemetry}. */
export interface RedisMqTelemetryOptions {
  /**
   * Adds gauges for the backlog of every queue, read from Redis at each collection.
   * @defaultValue none
   */
  admin?: RedisMqAdmin | undefined;
  /**
   * Where spans go.
   * @defaultValue the global provider
   */
  tracerProvider?: TracerProvider | undefined;
  /**
   * Where metrics go.
   * @defaultValue the global provider
   */
  meterProvider?: MeterProvider | undefined;
}

const OPTIONS = is.shape({
  admin: is.withMethod('stats'),
  tracerProvider: is.withMethod('getTracer'),
  meterProvider: is.withMethod('getMeter'),
});

const secondsSince = (startedAt: number): number => (performance.now() - startedAt) / 1000;

/** OpenTelemetry traces and metrics. Give it to servers and clients as their `instrumentation`. */
export class RedisMqTelemetry implements RedisMqInstrumentation {
  private readonly options: RedisMqTelemetryOptions;
  private readonly tracer: Tracer;
  private bound: { provider: MeterProvider; instruments: Instruments } | undefined;
  private stopBacklog: (() => void) | undefined;

  constructor(options: RedisMqTelemetryOptions = {}) {
    this.options = is.parse(OPTIONS, options) as RedisMqTelemetryOptions;
    this.tracer = (this.options.tracerProvider ?? trace).getTracer(SCOPE);
    this.instruments();
  }

  sending(message: RedisMqSending): ReturnType<RedisMqInstrumentation['sending']> {
    const attributes = merge(
      queueAttributes(message.pattern),
      operationAttributes(message.operation, 'send'),
    );
    const span = startSending(this.tracer, message, attributes);
    const startedAt = performance.now();
    return ({ id, error }) => {
      const { sent, sendDuration } = this.instruments();
      const labels = error === undefined ? attributes : merge(attributes, errorAttributes(error));
      sent.add(1, labels);
      sendDuration.record(secondsSince(startedAt), labels);
      if (id !== undefined) span.setAttribute('messaging.message.id', id);
      if (error !== undefined) markFailed(span, error);
      span.end();
    };
  }

  processing(
    call: RedisMqProcessing,
    run: Parameters<RedisMqInstrumentation['processing']>[1],
  ): void {
    const { consumed, processDuration, handled, failed } = this.instruments();
    const count = call.messages.length;
    const queue = queueAttributes(call.pattern, call.group);
    const attributes = merge(queue, operationAttributes('process', 'process'));
    const { span, active } = startProcessing(this.tracer, call, attributes);
    const startedAt = performance.now();
    consumed.add(count, attributes);
    void context.with(active, run).then((result) => {
      // Tested by name, since a handler may throw undefined.
      const failure = 'error' in result ? errorAttributes(result.error) : undefined;
      processDuration.record(secondsSince(startedAt), merge(attributes, failure), active);
      if (failure) {
        failed.add(count, merge(queue, failure));
        markFailed(span, result.error);
      } else if (result.isPostponed) {
        span.setAttribute('redis_mq.postponed', true);
      } else {
        handled.add(count, queue);
      }
      span.end();
    });
  }

  observing(server: RedisMqEventSource): void {
    const counting =
      (name: 'retried' | 'dead' | 'expired' | 'reclaimed' | 'leaseLost' | 'dropped') =>
      ({ pattern, group, count = 1 }: { pattern: string; group: string; count?: number }): void =>
        this.instruments()[name].add(count, queueAttributes(pattern, group));
    server.on('retry', counting('retried'));
    server.on('deadLetter', counting('dead'));
    server.on('expired', counting('expired'));
    server.on('reclaim', counting('reclaimed'));
    server.on('leaseLost', counting('leaseLost'));
    server.on('dropped', counting('dropped'));
    server.on('connect', () => void this.instruments());
  }

  /** Unlike a tracer, a meter that was taken before the SDK started stays inert, so this looks again. */
  private instruments(): Instruments {
    const { admin, meterProvider: provider = metrics.getMeterProvider() } = this.options;
    if (this.bound?.provider !== provider) {
      const meter = provider.getMeter(SCOPE);
      this.bound = { provider, instruments: new Instruments(meter) };
      this.stopBacklog?.();
      this.stopBacklog = admin && observeBacklog(meter, admin);
    }
    return this.bound.instruments;
  }
}
