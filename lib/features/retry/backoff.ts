export interface Backoff {
  attempts: number;
  initialMs: number;
  maxMs: number;
}

/** Doubles with each failure, and varies by a quarter so that retries do not come in waves. */
export function retryDelayMs(
  { initialMs, maxMs }: Backoff,
  failures: number,
  random: number,
): number {
  const base = Math.min(initialMs * 2 ** Math.min(failures - 1, 60), maxMs);
  return Math.min(Math.round(base * (0.75 + random / 2)), maxMs);
}
