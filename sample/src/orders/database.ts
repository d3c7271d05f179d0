import { DatabaseSync } from 'node:sqlite';

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS vouchers (
    voucherId TEXT PRIMARY KEY,
    remaining INTEGER NOT NULL CHECK (remaining >= 0),
    version   INTEGER NOT NULL DEFAULT 0
  ) STRICT;

  CREATE TABLE IF NOT EXISTS orders (
    orderId   TEXT PRIMARY KEY,
    voucherId TEXT NOT NULL,
    userId    TEXT NOT NULL,
    status    TEXT NOT NULL
  ) STRICT;

  CREATE UNIQUE INDEX IF NOT EXISTS one_per_user ON orders (voucherId, userId)
    WHERE status IN ('reserved', 'paid');
`;

/** Opens the file that all replicas share. Its locks end with the process that holds them. */
export function openDatabase(file: string): DatabaseSync {
  const database = new DatabaseSync(file, { timeout: 10_000, allowUnknownNamedParameters: true });
  // NORMAL survives the death of a process. To survive a power cut as well, use FULL.
  database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;');
  database.exec(SCHEMA);
  return database;
}

/** Takes the write lock first, so that no other replica changes what `work` has read. */
export function atomically<Result>(database: DatabaseSync, work: () => Result): Result {
  database.exec('BEGIN IMMEDIATE');
  try {
    const result = work();
    database.exec('COMMIT');
    return result;
  } finally {
    if (database.isTransaction) database.exec('ROLLBACK');
  }
}
