import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import type { ConnectionOptions } from 'node:tls';
import type { NodeOptions } from '../core/connection-options.js';

/**
 * ioredis turns a Cluster's host names into IP addresses, and nodes often announce theirs, which a
 * host's certificate does not list. So a certificate for a name that the user gave counts too.
 */
export function trustingNames(options: NodeOptions, seeds: readonly NodeOptions[]): NodeOptions {
  const names = seeds.flatMap(({ host }) => (host === undefined || isIP(host) ? [] : host));
  if (!options.tls || names.length === 0) return options;
  const tls: ConnectionOptions = {
    checkServerIdentity: (host, certificate) =>
      names.some((name) => checkServerIdentity(name, certificate) === undefined)
        ? undefined
        : checkServerIdentity(host, certificate),
  };
  const given = options.tls as ConnectionOptions;
  return given.servername ? options : { ...options, tls: { ...tls, ...given } };
}
