import { setTimeout as sleep } from 'node:timers/promises';
import { type RedisMqContext, RejectMessageException } from 'nestjs-redis-mq';
import type { Message } from '../message.js';
import { forwardedPattern, idlePatternsOf, patternsOf, type Setup } from '../scenario.js';
import type { Route } from './nest-app.js';

type Count = (message: Message) => number;

function handlerFor(
  setup: Setup,
  count: Count,
  closing: Promise<void>,
): Pick<Route, 'handle' | 'takesContext'> {
  const { handler, handlerMs, handlerOptions, flat } = setup;
  switch (handler) {
    case 'fail-once':
      return {
        takesContext: true,
        handle(message: Message, context: RedisMqContext) {
          if (context.getAttempt() === 1) throw new Error('The first attempt fails');
          count(message);
        },
      };
    case 'reject':
      return {
        handle(message: Message) {
          count(message);
          throw new RejectMessageException('Every message is rejected');
        },
      };
    case 'hang':
      return { handle: (message: Message) => new Promise(() => count(message)) };
    case 'forward': {
      const next = forwardedPattern(setup);
      return {
        takesContext: true,
        handle: (message: Message, context: RedisMqContext) => context.forward(next, message),
      };
    }
  }
  let toHold = setup.heldMessages ?? 0;
  if (toHold > 0)
    return { handle: (message: Message) => (toHold-- > 0 ? closing : count(message)) };
  if (handlerOptions?.batch) return { handle: (messages: Message[]) => messages.forEach(count) };
  if (handlerMs) return { handle: (message: Message) => sleep(handlerMs, message).then(count) };
  if (flat) {
    return {
      handle: ({ seq, userId, note }: Record<keyof Message, string>) =>
        count({ seq: Number(seq), userId: Number(userId), dueAtMs: 0, note }),
    };
  }
  return { handle: count };
}

export async function routesFor(
  setup: Setup,
  count: Count,
  closing: Promise<void>,
): Promise<Route[]> {
  const shared = {
    ...handlerFor(setup, count, closing),
    ...(setup.validated && (await import('./validation.js')).validation),
    extras: { ...setup.handlerOptions, ...(setup.orderedKeys && { ordered: { by: 'userId' } }) },
  };
  const patterns = [...patternsOf(setup), ...idlePatternsOf(setup)];
  const routes: Route[] = patterns.map((pattern) => ({ pattern, ...shared }));
  if (setup.handler === 'forward') routes.push({ pattern: forwardedPattern(setup), handle: count });
  return routes;
}
