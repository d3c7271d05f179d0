import type { Cluster, Redis } from 'ioredis';
import { ignore } from '../core/timing.js';
import type { Credentials, Login } from './credentials.js';

/**
 * Gives the current login to the connections that a Cluster makes by itself. It copies a node's
 * options for each request for the slot map, and each attempt to connect begins with such a request.
 */
export function keepLoggedIn(cluster: Cluster, credentials: Credentials): void {
  const refresh = cluster.refreshSlotsCache.bind(cluster);
  let login: Login | undefined;
  const equip = ({ options }: Redis): void => {
    if (login) Object.assign(options, { username: login.username, password: login.password });
  };
  cluster.on('+node', equip).on('node error', () => credentials.expire());
  cluster.refreshSlotsCache = (callback) => {
    // Without a login the request fails, and ioredis tries again as after any failure.
    void credentials
      .reuse()
      .then((latest) => (login = latest), ignore)
      .then(() => {
        cluster.nodes().forEach(equip);
        refresh(callback);
      });
  };
}
