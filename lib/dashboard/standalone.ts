import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { RedisMqAdmin } from '../nest/admin.js';
import * as is from '../core/checks.js';
import { messageOf, RedisMqError } from '../core/errors.js';
import type { Numeric } from '../core/options.js';
import { DashboardHandler } from './handler.js';
import { queryOf, reply } from './http.js';
import type { Reply } from './http.js';

const LOOPBACK = '127.0.0.1';
/** Any port, since an SSH tunnel may use another than ours. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

/** The options of {@link serveDashboard}. */
export interface ServeDashboardOptions {
  /** It stays open when the dashboard closes. */
  admin: RedisMqAdmin;
  /**
   * The port on 127.0.0.1.
   * @defaultValue any free port
   */
  port?: Numeric | undefined;
  /**
   * Refuses pause, resume, replay and discard.
   * @defaultValue false
   */
  readOnly?: boolean | undefined;
}

/** A dashboard that {@link serveDashboard} has started. */
export interface ServedDashboard {
  /** The address to open. It holds the token, so it is a secret. */
  url: string;
  /** Stops serving, and drops open connections. */
  close(): Promise<void>;
}

const OPTIONS = is.shape({
  admin: is.withMethod('stats'),
  port: is.wholeNumber(0, 65_535),
  readOnly: is.flag,
});

/** Serves the dashboard on loopback, to whoever has its random token. */
export async function serveDashboard(options: ServeDashboardOptions): Promise<ServedDashboard> {
  const { admin, port = 0, readOnly = false } = is.parse(OPTIONS, options);
  if (!admin) throw is.invalid('admin', 'is required');
  const handler = new DashboardHandler(options.admin, readOnly);
  // In the address rather than a cookie, which every other port of this host would be sent too.
  const token = randomBytes(24).toString('base64url');

  const server = createServer((request, response) => {
    void Promise.resolve(refusalOf(request, token) ?? handler.handle(request)).then(
      ({ status, headers, body }) => response.writeHead(status, headers).end(body),
    );
  });
  try {
    await once(server.listen(port, LOOPBACK), 'listening');
  } catch (error) {
    const message = `The dashboard cannot listen (${messageOf(error)}). Choose another port.`;
    throw new RedisMqError('INVALID_OPTION', message, error);
  }
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/?token=${token}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

function refusalOf(request: IncomingMessage, token: string): Reply | undefined {
  // Another name means that some site has pointed its DNS at this machine.
  if (!LOOPBACK_HOST.test(request.headers.host ?? '')) {
    return reply(403, 'text/plain', `This dashboard answers only as ${LOOPBACK} or localhost.`);
  }
  const given = Buffer.from(queryOf(request).get('token') ?? '');
  if (given.length === token.length && timingSafeEqual(given, Buffer.from(token))) return undefined;
  const advice = 'Open the address that "redis-mq dashboard" printed; it changes at each start.';
  return reply(401, 'text/plain', `The token is missing or wrong. ${advice}`);
}
