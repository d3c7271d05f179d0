import type { RedisMqStatus, Reporting } from './core/events.js';
import type { Broker } from './core/mode.js';
import type { CommonSettings } from './core/options.js';
import { ignore } from './core/timing.js';
import { List } from './modes/list/list.js';
import { PubSub } from './modes/pubsub/pubsub.js';
import { RedisBroker } from './modes/redis-broker.js';
import { Session, StoredMode } from './modes/stored-mode.js';
import { Streams } from './modes/streams/streams.js';
import { Connections } from './redis/connections.js';

/** Gives the engine a Redis, and the modes to use it in. Nothing connects until it is asked to. */
export function createBroker(
  settings: CommonSettings,
  reporting: Reporting,
  onStatus: (status: RedisMqStatus) => void,
): Broker {
  const connections = new Connections(settings, reporting, (status) => {
    const mayStore = settings.modes.some((name) => name !== 'pubsub');
    if (status === 'connected' && mayStore) session.sweeper.takeOver().catch(ignore);
    onStatus(status);
  });
  const session: Session = new Session(connections);
  return new RedisBroker(connections, settings, (name) => {
    if (name === 'pubsub') return new PubSub(connections, settings.prefix);
    return new StoredMode(
      session,
      name === 'list' ? new List(connections) : new Streams(connections),
    );
  });
}
