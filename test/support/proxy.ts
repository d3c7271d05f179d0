import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOST, reservePort, type ReservedPort } from './ports.js';

type Direction = 'requests' | 'replies';

/** A loopback TCP proxy that breaks the network between a client and a server. */
export class TcpProxy {
  readonly port: number;
  readonly url: string;
  /** Added to each direction, so a round trip takes twice this. Order is kept. */
  delayMs = 0;
  /** The server does not learn that a client has closed its connection. */
  hidesCloses = false;
  /** The end of what the server sent and the client never got. */
  droppedText = '';
  /** Sees each chunk on its way to the server, as latin1, and gives what is to arrive. */
  rewrite?: (text: string) => string;

  private readonly server = net.createServer({ noDelay: true }, (client) => this.accept(client));
  private readonly clients = new Set<net.Socket>();
  private readonly upstreams = new Set<net.Socket>();
  private dropping: Direction[] = [];

  constructor(
    private readonly targetPort: number,
    private readonly reserved: ReservedPort,
  ) {
    this.port = reserved.port;
    this.url = `redis://${HOST}:${this.port}`;
  }

  /** Client connections that are open now. */
  get connectionCount(): number {
    return this.clients.size;
  }

  /** Resets every connection. New ones are not affected. */
  cut(): void {
    for (const socket of [...this.clients, ...this.upstreams]) {
      if (socket.connecting || socket.writableEnded) socket.destroy();
      else if (!socket.destroyed) socket.resetAndDestroy();
    }
    this.clients.clear();
  }

  /** Silently drops all traffic, closes included, on existing and new connections. */
  blackhole(): void {
    this.dropping = ['requests', 'replies'];
  }

  /** Lets requests through and swallows their replies, on existing and new connections. */
  dropReplies(): void {
    this.dropping = ['replies'];
  }

  /** New connections get ECONNREFUSED. Existing ones go on, unless you also `cut()`. */
  refuse(): void {
    if (this.server.listening) this.server.close();
  }

  /**
   * Ends `blackhole()`, `dropReplies()` and `refuse()`. A connection that lost bytes stays silent
   * in that direction, since TCP never delivers a stream with a hole in it.
   */
  async heal(): Promise<void> {
    this.dropping = [];
    if (!this.server.listening) await once(this.server.listen(this.port, HOST), 'listening');
  }

  async close(): Promise<void> {
    const sockets = [...this.clients, ...this.upstreams];
    const closed = sockets.map((socket) => new Promise((done) => socket.once('close', done)));
    this.refuse();
    this.cut();
    this.reserved.release();
    await Promise.all(closed);
  }

  private accept(client: net.Socket): void {
    const upstream = net.connect({ host: HOST, port: this.targetPort, noDelay: true });
    this.clients.add(client.once('close', () => this.clients.delete(client)));
    this.upstreams.add(upstream.once('close', () => this.upstreams.delete(upstream)));
    this.forward('requests', client, upstream);
    this.forward('replies', upstream, client);
  }

  private forward(direction: Direction, from: net.Socket, to: net.Socket): void {
    let dead = false;
    let queue = Promise.resolve();
    const pass = (deliver: () => void) => {
      dead ||= this.dropping.includes(direction);
      if (dead) return;
      const dueAt = Date.now() + this.delayMs;
      queue = queue.then(async () => {
        if (dueAt > Date.now()) await sleep(dueAt - Date.now());
        if (to.writable) deliver();
      });
    };
    from.on('data', (sent) => {
      const rewrite = direction === 'requests' && this.rewrite;
      const chunk = rewrite ? Buffer.from(rewrite(sent.toString('latin1')), 'latin1') : sent;
      pass(() => to.write(chunk) || from.pause());
      if (dead && direction === 'replies')
        this.droppedText = (this.droppedText + chunk).slice(-10_000);
    });
    to.on('drain', () => from.resume()).on('close', () => from.resume());
    from.on('close', () => {
      if (direction === 'replies' || !this.hidesCloses) pass(() => to.destroySoon());
    });
    from.on('error', () => {});
  }
}

export async function startProxy(targetPort: number): Promise<TcpProxy> {
  const proxy = new TcpProxy(targetPort, await reservePort());
  await proxy.heal();
  return proxy;
}
