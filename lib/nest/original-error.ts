import { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { RedisMqContext } from './context.js';

// Nest gives a transport "Internal server error" in place of what a handler threw, and has no hook
// for the original. Every exception passes RpcExceptionsHandler.handle on its way to the filters, so
// this looks there. It changes nothing, and ignores the messages of other transports.

let isObserving = false;

export function observeErrors(): void {
  if (isObserving) return;
  isObserving = true;
  const { prototype } = RpcExceptionsHandler;
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is applied to `this` below
  const { handle } = prototype;
  prototype.handle = function (...args): ReturnType<typeof handle> {
    const [error, host] = args;
    const context = host.getArgs<unknown[]>().find((value) => value instanceof RedisMqContext);
    if (context) RedisMqContext.firstError(context, error);
    return handle.apply(this, args);
  };
}
