import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { Cluster } from 'ioredis';

/**
 * The public API of the build under test.
 * @returns {Promise<typeof import('nestjs-redis-mq')>}
 */
export function importPackage(folder) {
  const { exports } = JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8'));
  return import(pathToFileURL(path.resolve(folder, exports['.'].import.default)).href);
}

/** The `connection` option for an address, which is plain data so that a process can be given it. */
export const connectionTo = ({ nodes, ...options }) =>
  nodes ? new Cluster(nodes, { ...options, lazyConnect: true }) : options;
