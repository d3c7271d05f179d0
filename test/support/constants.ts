export const ALL_MODES = ['streams', 'list', 'pubsub'] as const;
export const STORED_MODES = ['streams', 'list'] as const;
export const NO_BACKOFF = { initialMs: 0, maxMs: 0 };
/** How far a busy process may be off in its estimate of Redis's clock, which deadlines follow. */
export const CLOCK_SLACK_MS = 300;

export const QUEUE = { pattern: 'job', group: 'test' };
export const ORDERS = { pattern: 'order', group: 'test' };
