import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { destinationOf } from '../../lib/core/connection.js';
import { everything } from '../support/index.js';

const RUNS = { seed: 12, numRuns: 2000 };
const MARK = 'Zq7';

const piece = fc.constantFrom(...'@:/?#%&=[],"\\ é', '%40', '25123', 'db=1', MARK);
const passwords = fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join('') + MARK);
const parts = fc.record({
  scheme: fc.constantFrom('redis', 'rediss', 'REDIS', 'Rediss'),
  username: fc.constantFrom('', 'app'),
  password: passwords,
  host: fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6()),
  port: fc.integer({ min: 1, max: 65_535 }),
  db: fc.nat(15),
  beforeDb: fc.constantFrom('/', '?db=', '/?db='),
});

function urlOf(given: typeof parts extends fc.Arbitrary<infer T> ? T : never, password: string) {
  const { scheme, username, host, port, beforeDb, db } = given;
  const address = `${host.includes(':') ? `[${host}]` : host}:${port}`;
  return `${scheme}://${username}:${password}@${address}${beforeDb}${db}`;
}

function outcomeOf(connection: unknown) {
  try {
    return destinationOf(connection).options;
  } catch (error) {
    expect(error).toMatchObject({ code: 'INVALID_OPTION' });
    expect(everything(error)).not.toMatch(/Zq7|25123/);
    return undefined;
  }
}

test('a URL with an encoded password gives all that it spells', async () => {
  const property = fc.property(parts, (given) => {
    const { scheme, host, port, db, password } = given;
    const options = outcomeOf(urlOf(given, encodeURIComponent(password)));
    expect(options).toMatchObject({ host, port, db, password });
    expect(Boolean(options?.tls)).toBe(/ss$/i.test(scheme));
  });
  await fc.assert(property, RUNS);
});

test('a password that is not encoded never changes the address, and is never shown', async () => {
  const property = fc.property(parts, (given) => {
    const { host, port, db, password } = given;
    const options = outcomeOf(urlOf(given, password));
    if (options) expect(options).toMatchObject({ host, port, db });
  });
  await fc.assert(property, RUNS);
});

test('a URL in the place of another option is refused, and is never shown', async () => {
  const names = fc.constantFrom('host', 'port', 'db', 'path', 'name', 'tls', 'family', 'url');
  const property = fc.property(parts, names, (given, name) => {
    const url = urlOf(given, given.password);
    expect(outcomeOf({ [name]: url })).toBeUndefined();
    expect(outcomeOf({ [url]: name })).toBeUndefined();
  });
  await fc.assert(property, { ...RUNS, numRuns: 300 });
});
