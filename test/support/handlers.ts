import { RejectMessageException } from 'nestjs-redis-mq';
import { onRequest } from './app.js';

export const echo = () => [onRequest('echo', (data) => data)];

export const fail = () => Promise.reject(new Error('down'));
export const reject = () => Promise.reject(new RejectMessageException('malformed'));

/** A handler that makes a dead letter of its message, with the payload as the reason. */
export function poison(data: unknown): never {
  throw new RejectMessageException(String(data));
}
