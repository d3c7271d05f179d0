import { HOST } from '../support/ports.js';
import { startProxy, type TcpProxy } from '../support/proxy.js';
import type { Deployment } from './deployment.js';

/** One process's own way to every server of a deployment. */
export interface Network {
  proxies: TcpProxy[];
  /** For `connectionTo`. */
  address: object;
}

export async function startNetwork(deployment: Deployment): Promise<Network> {
  const { ports } = deployment;
  const proxies = await Promise.all(ports.map((port) => startProxy(port)));
  const via = (port: number) => ({ host: HOST, port: proxies[ports.indexOf(port)]!.port });
  // Sentinels and Cluster nodes name each other by their real ports.
  const natMap = Object.fromEntries(ports.map((port) => [`${HOST}:${port}`, via(port)]));
  return { proxies, address: deployment.address(via, { natMap }) };
}
