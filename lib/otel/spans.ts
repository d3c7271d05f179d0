import {
  context,
  isSpanContextValid,
  propagation,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import type { Attributes, Context, Link, Span, Tracer } from '@opentelemetry/api';
import { describeError } from '../core/errors.js';
import type { RedisMqProcessing, RedisMqSending } from '../core/instrumentation.js';
import type { Headers } from '../core/message.js';
import { errorAttributes, merge } from './attributes.js';

// From the root: what is active when a message is read belongs to some earlier message.
const contextIn = (headers: Readonly<Headers>): Context =>
  propagation.extract(ROOT_CONTEXT, headers);

function linksTo(source: Context, attributes: Attributes = {}): Link[] {
  const span = trace.getSpanContext(source);
  return span && isSpanContextValid(span) ? [{ context: span, attributes }] : [];
}

const messageAttributes = ({ id, attempt }: RedisMqProcessing['messages'][number]): Attributes => ({
  'messaging.message.id': id,
  'redis_mq.attempt': attempt,
});

/** A batch's span has a trace of its own, so what is forwarded returns to the trace of its item. */
function placeOfForward(headers: Headers): { parent: Context; links: Link[] } {
  const active = context.active();
  const source = contextIn(headers);
  const traceId = trace.getSpanContext(source)?.traceId;
  return traceId === undefined || traceId === trace.getSpanContext(active)?.traceId
    ? { parent: active, links: [] }
    : { parent: source, links: linksTo(active) };
}

/** Starts the producer's span, and writes its context into the message's headers. */
export function startSending(
  tracer: Tracer,
  { operation, pattern, headers }: RedisMqSending,
  attributes: Attributes,
): Span {
  const isForward = operation === 'forward';
  const { parent, links } = isForward
    ? placeOfForward(headers)
    : { parent: context.active(), links: [] };
  const options = { kind: SpanKind.PRODUCER, attributes, links };
  const span = tracer.startSpan(`${operation} ${pattern}`, options, parent);
  // A forward inherits its source's headers, and injecting overwrites only those it has a value for.
  if (isForward) for (const field of propagation.fields()) Reflect.deleteProperty(headers, field);
  propagation.inject(trace.setSpan(parent, span), headers);
  return span;
}

/** Starts the span of a handler call, and gives the context to run the handler in. */
export function startProcessing(
  tracer: Tracer,
  { pattern, messages }: RedisMqProcessing,
  attributes: Attributes,
): { span: Span; active: Context } {
  const sources = messages.map((message) => ({
    context: contextIn(message.headers),
    attributes: messageAttributes(message),
  }));
  const only = sources.length === 1 ? sources[0] : undefined;
  const parent = only?.context ?? ROOT_CONTEXT;
  const options = {
    kind: SpanKind.CONSUMER,
    attributes: merge(
      attributes,
      only?.attributes ?? { 'messaging.batch.message_count': messages.length },
    ),
    links: sources.flatMap((source) => linksTo(source.context, source.attributes)),
  };
  const span = tracer.startSpan(`process ${pattern}`, options, parent);
  return { span, active: trace.setSpan(parent, span) };
}

export function markFailed(span: Span, error: unknown): void {
  if (!span.isRecording()) return;
  const { name, message, stack } = describeError(error);
  span.setAttributes(errorAttributes(error));
  span.setStatus({ code: SpanStatusCode.ERROR, message });
  span.recordException({ name, message, stack });
}
