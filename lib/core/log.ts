export interface LogSink {
  log(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

type Level = keyof LogSink;

const REPEAT_AFTER_MS = 60_000;
const BURST_WINDOW_MS = 10_000;
const BURST_LINES = 20;
const MAX_TOPICS = 1000;

/** Keeps a fault that lasts, or that hits every pattern at once, from flooding the log. */
export class Log {
  private readonly lastSeenAt = new Map<string, number>();
  private burst = { endsAt: -Infinity, lines: 0 };

  constructor(private readonly sink: LogSink) {}

  write(level: Level, message: string): void {
    this.sink[level](message.replace(/\p{Cc}/gu, ' '));
  }

  /** Writes the first line about `topic`, and no other until the topic has been quiet a while. */
  once(level: Level, message: string, topic = message): void {
    const now = performance.now();
    const isNew = now - (this.lastSeenAt.get(topic) ?? -Infinity) > REPEAT_AFTER_MS;
    if (this.lastSeenAt.size >= MAX_TOPICS) this.lastSeenAt.clear();
    this.lastSeenAt.set(topic, now);
    if (isNew) this.write(level, message);
  }

  /** Writes a line about one message, unless there have been many such lines just now. */
  sample(level: Level, message: () => string): void {
    const now = performance.now();
    if (now > this.burst.endsAt) this.burst = { endsAt: now + BURST_WINDOW_MS, lines: 0 };
    const line = ++this.burst.lines;
    if (line < BURST_LINES) this.write(level, message());
    if (line === BURST_LINES) {
      this.write(level, `${message()} (More such lines are left out for a few seconds.)`);
    }
  }
}
