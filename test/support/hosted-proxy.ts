import { once } from 'node:events';
import net from 'node:net';
import slotOf from 'cluster-key-slot';
import type { Harness } from './harness.js';
import { HOST, reservePort } from './ports.js';

/** How a hosted service differs from the real Redis behind the proxy. */
export interface HostRules {
  /** A command's keys must share a slot, by this one of their hash tags. */
  hashing?: 'first tag' | 'last tag';
  /** A command that the service does not have, in lower case. */
  lacks?: string;
  /** Changes the text of INFO. It must keep the length, so hide a field by misspelling it. */
  editInfo?: (text: string) => string;
  /** When a password expires. A connection that is still logged in with it then is cut. */
  expiryOf?: (password: string) => number | undefined;
}

/** The slot under Redis Enterprise's standard hashing. */
export const lastTagSlot = (key: string) => slotOf(/.*\{(.*)\}.*/s.exec(key)?.[1] ?? key);

function keysOf([name = '', ...args]: string[]): string[] {
  if (/^eval/i.test(name)) return args.slice(2, 2 + Number(args[1]));
  if (/rpoplpush$/i.test(name)) return args.slice(0, 2);
  if (!/^xread/i.test(name)) return [];
  const rest = args.slice(args.indexOf('STREAMS') + 1);
  return rest.slice(0, rest.length / 2);
}

/** The first whole command in `text`, which has a character for each byte, and its length. */
function firstCommand(text: string): [words: string[], length: number] | undefined {
  let at = 0;
  const readCount = () => {
    const end = text.indexOf('\r\n', at);
    const count = end < 0 ? NaN : Number(text.slice(at + 1, end));
    at = end + 2;
    return count;
  };
  const words: string[] = [];
  for (let left = readCount(); left !== 0; left--) {
    const length = readCount();
    if (!(left > 0 && at + length + 2 <= text.length)) return undefined;
    words.push(text.slice(at, at + length));
    at += length + 2;
  }
  return [words, at];
}

const encode = (...words: string[]) =>
  `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;

/** An error that Redis itself is to give, so that it keeps its place among the replies. */
function refusalOf(words: string[], { hashing, lacks }: HostRules): string | undefined {
  const refusal = (text: string) => encode('EVAL', 'return { err = ARGV[1] }', '0', text);
  if (words[0]?.toLowerCase() === lacks) return refusal(`ERR unknown command '${lacks}'`);
  const slots = new Set(keysOf(words).map(hashing === 'last tag' ? lastTagSlot : slotOf));
  if (!hashing || slots.size < 2) return undefined;
  return refusal("CROSSSLOT Keys in request don't hash to the same slot");
}

/** Puts a loopback proxy in front of the world's Redis, and has the world connect through it. */
export async function hostedProxy(world: Harness, rules: HostRules = {}) {
  const seen = { mostArguments: 0, connections: 0, expiredConnections: 0, logins: 0 };
  const sockets = new Set<net.Socket>();

  const server = net.createServer({ noDelay: true }, (client) => {
    const upstream = net.connect({ host: HOST, port: world.redis.port, noDelay: true });
    let unread = '';
    let expiry: NodeJS.Timeout | undefined;
    seen.connections++;
    for (const socket of [client, upstream]) {
      sockets.add(socket.setEncoding('latin1').on('error', () => {}));
      socket.on('close', () => {
        clearTimeout(expiry);
        sockets.delete(socket);
        for (const side of [client, upstream]) side.destroySoon();
      });
    }
    const logIn = (password: string) => {
      const expiresAt = rules.expiryOf?.(password);
      seen.logins++;
      clearTimeout(expiry);
      if (expiresAt === undefined) return;
      expiry = setTimeout(() => {
        seen.expiredConnections++;
        client.destroy();
      }, expiresAt - Date.now());
    };
    client.on('data', (chunk: string) => {
      unread += chunk;
      for (let next = firstCommand(unread); next; next = firstCommand(unread)) {
        const [words, length] = next;
        seen.mostArguments = Math.max(seen.mostArguments, words.length - 1);
        if (/^(auth|hello)$/i.test(words[0]!)) logIn(words.at(-1)!);
        upstream.write(refusalOf(words, rules) ?? unread.slice(0, length), 'latin1');
        unread = unread.slice(length);
      }
    });
    upstream.on('data', (chunk: string) => {
      client.write(rules.editInfo?.(chunk) ?? chunk, 'latin1');
    });
  });

  const { port, release } = await reservePort();
  await once(server.listen(port, HOST), 'listening');
  world.defer(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
    release();
  });
  world.connection = `redis://${HOST}:${port}`;
  return seen;
}
