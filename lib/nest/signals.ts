import { constants } from 'node:os';

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;
type Signal = NodeJS.Signals;

/** How long a signal that we send ourselves may take. As a container's process 1, it does nothing. */
const DEATH_WITHIN_MS = 500;

const closers = new Set<() => Promise<void>>();
/** The clients that are in use. Handlers may have emitted without waiting, so these close last. */
export const openClients = new Set<{ close(): Promise<void> }>();
let isEnding = false;

/** Closes on SIGTERM and SIGINT, unless the app handles them. Returns a function that undoes this. */
export function closeOnSignals(close: () => Promise<void>): () => void {
  // First in line, to see the app's listeners before any that are to run once have gone.
  if (closers.size === 0) for (const signal of SIGNALS) process.prependListener(signal, onSignal);
  closers.add(close);
  return () => {
    if (closers.delete(close) && closers.size === 0) stopListening();
  };
}

function onSignal(signal: Signal): void {
  if (isEnding) {
    endProcess(signal);
  } else if (process.listenerCount(signal) > 1 + passiveListeners()) {
    // Out of the way, since a listener may end the process only if it is the last.
    process.off(signal, onSignal);
  } else {
    isEnding = true;
    void closeAll().then(() => endProcess(signal));
  }
}

async function closeAll(): Promise<void> {
  await Promise.allSettled([...closers].map((close) => close()));
  await Promise.allSettled([...openClients].map((client) => client.close()));
}

/** The package signal-exit listens on behalf of many libraries, and leaves the exit to any other listener. */
function passiveListeners(): number {
  const emitters = [
    Reflect.get(globalThis, Symbol.for('signal-exit emitter')),
    Reflect.get(process, '__signal_exit_emitter__'),
  ] as ({ count: number } | undefined)[];
  return emitters.reduce((sum, emitter) => sum + (emitter?.count ?? 0), 0);
}

function endProcess(signal: Signal): void {
  stopListening();
  process.kill(process.pid, signal);
  setTimeout(() => process.exit(128 + constants.signals[signal]), DEATH_WITHIN_MS);
}

function stopListening(): void {
  for (const signal of SIGNALS) process.off(signal, onSignal);
}
