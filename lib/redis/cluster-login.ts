import type { Cluster, Redis } from 'ioredis';
import { ignore } from '../core/timing.js';
import { sendLogin } from './credentials.js';
import type { Credentials, Login } from './credentials.js';

/**
 * Gives the current login to the connections that a Cluster makes by itself. It copies a node's
 * options for each request for the slot map, and each attempt to connect begins with such a request.
 */
export function keepLoggedIn(cluster: Cluster, credentials: Credentials): void {
  const refresh = cluster.refreshSlotsCache.bind(cluster);
  let login: Login | undefined;
  const equip = (node: Redis): void => {
    if (login === undefined) return;
    const { username, password } = login;
    const isNew = password !== node.options.password || username !== node.options.username;
    Object.assign(node.options, { username, password });
    // One that is refused is dropped by Redis in the end, and then made anew.
    if (isNew && node.status === 'ready') sendLogin(node, login).catch(ignore);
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
