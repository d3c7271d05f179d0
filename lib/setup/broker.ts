import type { RedisMqStatus, Reporting } from '../core/events.js';
import type { Broker } from '../core/mode.js';
import type { CommonSettings } from '../core/settings.js';
import { ignore } from '../core/timing.js';
import { RedisBroker } from '../modes/redis-broker.js';
import { PubSub } from '../pubsub/pubsub.js';
import { Connections } from '../redis/connections.js';
import { List } from '../store/list/list.js';
import { StoredMode } from '../store/mode.js';
import { Store } from '../store/store.js';
import { Streams } from '../store/streams/streams.js';

/** Gives a server or client a Redis, and the modes to use it in. Nothing connects until it is asked to. */
export function createBroker(
  settings: CommonSettings,
  reporting: Reporting,
  onStatus: (status: RedisMqStatus) => void,
): Broker {
  const mayStore = settings.modes.some((name) => name !== 'pubsub');
  const connections = new Connections(settings, reporting, (status) => {
    if (status === 'connected' && mayStore) store.sweeper.takeOver().catch(ignore);
    onStatus(status);
  });
  const store: Store = new Store(connections);
  return new RedisBroker(connections, settings, (name) => {
    if (name === 'pubsub') return new PubSub(connections, settings.prefix);
    return new StoredMode(
      store,
      name === 'list' ? new List(connections) : new Streams(connections),
    );
  });
}
