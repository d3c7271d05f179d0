import { execFileSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { Redis, type RedisOptions } from 'ioredis';
import { findRedis } from '../../scripts/find-redis.mjs';
import { Clock } from './clock.js';
import { HOST, reservePort, type ReservedPort } from './ports.js';
import { Sandbox } from './sandbox.js';

const READY = /Ready to accept connections|Sentinel ID is/;
const NOT_DATA = /\.(conf|pem|clock)$/;

export interface RedisServerOptions {
  /** Extra command-line arguments, such as `['--maxmemory', '8mb']`. */
  args?: string[];
  password?: string;
  /** Syncs every write to disk, so that data survives `kill()` too. */
  aof?: boolean;
  /** Serves TLS only. `connection.tls.ca` holds the certificate to trust. */
  tls?: boolean;
  /** Allows `stepClock()`. Ask `canStepClock()` whether this machine can. */
  hasOwnClock?: boolean;
}

/** A real Redis or Valkey process on a loopback port. */
export class RedisServer {
  readonly port: number;
  readonly url: string;
  /** ioredis options that reach this server. */
  readonly connection: RedisOptions;
  /** For assertions. Speaks RESP2; while the server is down, its commands wait. */
  readonly client: Redis;
  /** INFO's `redis_version`. Valkey gives the Redis version it is compatible with. */
  version = '';

  private readonly sandbox = new Sandbox();
  private readonly clock?: Clock;
  private child?: ChildProcess;
  private frozen = false;
  private stopped?: Promise<void>;

  constructor(
    private readonly binary: string,
    private readonly reserved: ReservedPort,
    private readonly options: RedisServerOptions,
  ) {
    const { password, tls } = options;
    const credentials = password ? `:${encodeURIComponent(password)}@` : '';
    if (options.hasOwnClock) this.clock = new Clock(this.dir);
    this.port = reserved.port;
    this.url = `${tls ? 'rediss' : 'redis'}://${credentials}${HOST}:${this.port}`;
    this.connection = {
      host: HOST,
      port: this.port,
      ...(password && { password }),
      ...(tls && { tls: { ca: createCertificate(this.sandbox.dir) } }),
    };
    fs.writeFileSync(path.join(this.sandbox.dir, 'redis.conf'), configFor(this.port, options));
    this.client = new Redis({
      ...this.connection,
      protocol: 2,
      lazyConnect: true,
      maxRetriesPerRequest: null,
      retryStrategy: () => 50,
      disconnectTimeout: 0,
    }).on('error', () => {});
  }

  /** Where it keeps its files. */
  get dir(): string {
    return this.sandbox.dir;
  }

  /** Running and not frozen. */
  get responsive(): boolean {
    return this.child !== undefined && !this.frozen;
  }

  /** Starts again after `kill()` or `shutdown()`, on the same port and folder. */
  async start(): Promise<void> {
    if (this.stopped) throw new Error('stop() is final. Use shutdown() or kill() before start().');
    if (this.child) throw new Error('The server is already running.');
    const args = ['./redis.conf', ...(this.options.args ?? [])];
    const child = this.sandbox.spawn(this.binary, args, this.clock?.env);
    const forget = () => (this.child = undefined);
    this.child = child.once('exit', forget).once('error', forget);
    await new Promise<void>((resolve, reject) => {
      let log = '';
      const read = (chunk: Buffer) => {
        if (!READY.test((log += chunk))) return;
        child.stdout.off('data', read).resume();
        resolve();
      };
      child.stdout.on('data', read);
      child.stderr.on('data', read);
      child.once('error', reject);
      child.once('close', () => reject(new Error(`${this.binary} did not start:\n${log}`)));
    });
    this.version = (await this.info('redis_version')) ?? '';
  }

  /** One field of INFO. */
  async info(field: string): Promise<string | undefined> {
    return new RegExp(`^${field}:(.*)$`, 'm').exec(await this.client.info())?.[1];
  }

  /** SIGTERM: saves the data and exits. */
  async shutdown(): Promise<void> {
    this.thaw();
    await this.end('SIGTERM');
  }

  /** SIGKILL: only what was on disk survives. */
  async kill(): Promise<void> {
    await this.end('SIGKILL');
  }

  /** Comes back with its data, or with none. */
  async restart({ empty = false } = {}): Promise<void> {
    await (empty ? this.kill() : this.shutdown());
    if (empty) this.sandbox.empty({ keep: NOT_DATA });
    await this.start();
  }

  /** What the server holds now, for `rewind()`. */
  async snapshot(): Promise<Buffer> {
    await this.client.save();
    return fs.readFileSync(path.join(this.dir, 'dump.rdb'));
  }

  /** SIGKILLs the server, which comes back with nothing but the snapshot. */
  async rewind(snapshot: Buffer): Promise<void> {
    await this.kill();
    this.sandbox.empty({ keep: NOT_DATA });
    // With an AOF, Redis ignores dump.rdb. But an AOF may begin with a snapshot.
    const name = this.options.aof ? 'appendonly.aof' : 'dump.rdb';
    fs.writeFileSync(path.join(this.dir, name), snapshot);
    await this.start();
  }

  /** Moves the wall clock by `ms`, either way, at once and through restarts. */
  stepClock(ms: number): void {
    if (!this.clock) throw new Error('Start the server with `hasOwnClock: true`.');
    this.clock.step(ms);
  }

  /** SIGSTOP: connections stay open and nothing is answered. */
  freeze(): void {
    this.frozen = this.child?.kill('SIGSTOP') ?? false;
  }

  thaw(): void {
    this.child?.kill('SIGCONT');
    this.frozen = false;
  }

  /** Ends the server for good and frees its client, folder and port. Safe to call twice. */
  stop(): Promise<void> {
    return (this.stopped ??= (async () => {
      this.client.disconnect();
      await this.kill();
      await this.sandbox.remove();
      this.reserved.release();
    })());
  }

  private async end(signal: NodeJS.Signals): Promise<void> {
    if (!this.child?.pid) return;
    process.kill(-this.child.pid, signal);
    await once(this.child, 'exit');
    this.frozen = false;
  }
}

export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const binary = findRedis();
  if (!binary) throw new Error('Found no Redis. Run `npm test` once, or set REDIS_SERVER_BIN.');
  const server = new RedisServer(binary, await reservePort(), options);
  try {
    await server.start();
    return server;
  } catch (error) {
    await server.stop();
    throw error;
  }
}

/** Starts `count` servers at once. If one fails, none is left running. */
export async function startMany(
  count: number,
  options: RedisServerOptions,
): Promise<RedisServer[]> {
  const starts = Array.from({ length: count }, () => startRedis(options));
  try {
    return await Promise.all(starts);
  } catch (error) {
    await Promise.allSettled(starts.map(async (start) => (await start).stop()));
    throw error;
  }
}

function configFor(port: number, options: RedisServerOptions): string {
  const { password, aof, tls, hasOwnClock } = options;
  return [
    `bind ${HOST}`,
    `port ${tls ? 0 : port}`,
    // A save point that is never reached: no snapshots while running, but one at shutdown.
    'save 31536000 1',
    'repl-diskless-sync-delay 0',
    ...(password ? [`requirepass ${JSON.stringify(password)}`] : []),
    ...(aof ? ['appendonly yes', 'appendfsync always'] : []),
    // That thread sleeps until a time of day, so it would spin while the clock is behind.
    ...(hasOwnClock ? ['jemalloc-bg-thread no'] : []),
    ...(tls
      ? [
          `tls-port ${port}`,
          'tls-cert-file cert.pem',
          'tls-key-file key.pem',
          'tls-auth-clients no',
        ]
      : []),
    '',
  ].join('\n');
}

function createCertificate(dir: string): string {
  const args =
    'req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem ' +
    `-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:${HOST}`;
  execFileSync('openssl', args.split(' '), { cwd: dir, stdio: 'pipe' });
  return fs.readFileSync(path.join(dir, 'cert.pem'), 'utf8');
}
