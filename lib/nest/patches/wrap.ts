import { RedisMqError } from '../../core/errors.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Nest's internals have no public types
type Method = (this: any, ...args: any[]) => unknown;

/** Replaces a method of Nest's with what `around` makes of it. Throws if Nest has no such method. */
export function wrap<Original extends Method>(
  owner: unknown,
  name: string,
  around: (original: Original) => Original,
): void {
  const original: unknown = Reflect.get(Object(owner) as object, name);
  if (typeof original !== 'function') {
    throw new RedisMqError(
      'UNSUPPORTED',
      `This version of Nest has no ${name}(), which the transport relies on. Upgrade ` +
        'nestjs-redis-mq, or use a version of Nest that it lists as a peer.',
    );
  }
  Reflect.set(owner as object, name, around(original as Original));
}
