import { hasCode, messageOf, RedisMqError } from '../core/errors.js';
import { Failure } from './failure.js';
import type { Payload } from './json-lines.js';
import type { Session } from './session.js';
import { json, plain } from './text.js';

/** How much is unconfirmed at a time: enough to keep Redis busy, and far below `maxBufferBytes`. */
const WINDOW_MESSAGES = 1000;
const WINDOW_CHARACTERS = 1024 * 1024;

/** Gives one payload to the client, and passes on its id or its replies. */
export type Dispatch = (text: string, onValue: (value: unknown) => void) => Promise<void>;

interface Miss {
  line: number;
  error: unknown;
}

/** Emits the payloads in order until one fails, and prints the ids of those that Redis has. */
export async function emitAll(
  session: Session,
  payloads: Payload[],
  emit: Dispatch,
): Promise<void> {
  const interrupted = payloads.length > 1 ? session.host.interrupted() : undefined;
  const ids: string[] = [];
  const misses: Miss[] = [];
  for (const window of windowsOf(payloads)) {
    if (interrupted?.aborted) {
      misses.push({
        line: window[0]?.line ?? 1,
        error: new Error('Interrupted before this line.'),
      });
      break;
    }
    const results = await Promise.all(window.map((payload) => emitOne(payload, emit)));
    for (const result of results) {
      if (typeof result === 'string') ids.push(result);
      else misses.push(result);
    }
    if (misses.length > 0) break;
  }
  // Only now, because a reader that leaves early, such as `head`, ends the process.
  for (const id of ids) await session.print({ id }, () => plain(id));
  const [miss] = misses;
  if (miss) throw stoppedAt(miss, payloads, describeStored(ids.length, miss, misses, payloads));
}

/** Sends each request once the one before it is answered, and prints the replies. */
export async function sendAll(
  session: Session,
  payloads: Payload[],
  send: Dispatch,
): Promise<void> {
  for (const [answered, { text, line }] of payloads.entries()) {
    try {
      await send(text, (reply) => session.host.stdout.write(`${json(reply)}\n`));
    } catch (error) {
      const progress = `${answered} of ${payloads.length} requests were answered.`;
      throw stoppedAt({ line, error }, payloads, progress);
    }
  }
}

function* windowsOf(payloads: Payload[]): Generator<Payload[]> {
  let window: Payload[] = [];
  let characters = 0;
  for (const payload of payloads) {
    window.push(payload);
    characters += payload.text.length;
    if (window.length < WINDOW_MESSAGES && characters < WINDOW_CHARACTERS) continue;
    yield window;
    window = [];
    characters = 0;
  }
  if (window.length > 0) yield window;
}

function emitOne({ text, line }: Payload, emit: Dispatch): Promise<string | Miss> {
  return new Promise((resolve) => {
    emit(text, (id) => resolve(String(id))).catch((error: unknown) => resolve({ line, error }));
  });
}

function describeStored(stored: number, first: Miss, misses: Miss[], payloads: Payload[]): string {
  const parts = [`${stored} of ${payloads.length} messages were stored`];
  // Redis can refuse one batch and take the next, which leaves a gap.
  const pastGap = stored - payloads.findIndex(({ line }) => line === first.line);
  if (pastGap > 0) parts.push(`${pastGap} of them from after line ${first.line}`);
  const unconfirmed = misses.filter(({ error }) => hasCode(error, 'UNCONFIRMED')).length;
  if (unconfirmed > 0) parts.push(`and ${unconfirmed} more may have been`);
  return `${parts.join(', ')}.`;
}

/** With several payloads, adds how far they got. The exit code stays that of the cause. */
function stoppedAt({ line, error }: Miss, payloads: Payload[], progress: string): unknown {
  if (payloads.length === 1) return error;
  const message = `${progress} Line ${line}: ${messageOf(error)}`;
  return error instanceof RedisMqError
    ? new RedisMqError(error.code, message, error)
    : new Failure('failed', message);
}
