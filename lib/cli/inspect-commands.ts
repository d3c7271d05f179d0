import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import ms from 'ms';
import type { RedisMqFinding, RedisMqQueueStats, RedisMqStatsQuery } from '../core/admin-types.js';
import { hasCode, messageOf } from '../core/errors.js';
import { ignore } from '../core/timing.js';
import { duration, PATTERN, wholeNumber } from './arguments.js';
import { Failure } from './failure.js';
import { patternOf } from './session.js';
import type { Session } from './session.js';
import { json, plain, table } from './text.js';

const CLEAR_SCREEN = '\x1b[H\x1b[J';
const COUNTS = ['waiting', 'running', 'retrying', 'delayed', 'dead'] as const;

type RateOf = (row: RedisMqQueueStats) => number;

export function addInspectCommands(program: Command, session: Session): void {
  program
    .command('stats')
    .description('show the counts of every pattern and group')
    .argument('[pattern]', 'only this pattern')
    .argument('[group]', 'only this group')
    .option('-w, --watch', 'refresh until Ctrl-C, and show the throughput')
    .option('--interval <duration>', 'the time between refreshes (default: 2s)', duration)
    .action(
      async (pattern?: string, group?: string, flags?: { watch?: true; interval?: number }) => {
        const query = { pattern: pattern === undefined ? undefined : patternOf(pattern), group };
        if (flags?.watch) return watch(session, query, flags.interval ?? 2000);
        const rows = await session.admin.stats(query);
        await session.print(rows, () => statsTable(rows));
      },
    );

  program
    .command('tail')
    .description("print a pattern's messages as they arrive, without taking them")
    .argument('<pattern>', PATTERN)
    .option('-n, --last <count>', 'begin with this many stored messages', wholeNumber, 10)
    .option('--no-follow', 'stop after the stored messages; a list needs this')
    .action(async (pattern: string, flags: { last: number; follow: boolean }) => {
      const request = { ...flags, pattern: patternOf(pattern), signal: session.host.interrupted() };
      for await (const message of session.admin.tail(request)) {
        const { id, data, raw } = message;
        const payload = (): string => (raw ? `(cannot be decoded) ${bytesOf(raw)}` : json(data));
        await session.print(message, () => `${plain(id) || '-'}  ${payload()}`);
      }
    });

  program
    .command('doctor')
    .description("check Redis's version, persistence, eviction and ACL, and look for stuck groups")
    .option('--strict', 'fail on warnings too')
    .action(async ({ strict }: { strict?: true }) => {
      const findings = await session.admin.doctor();
      await session.print(findings, () => findings.map(describeFinding).join('\n'));
      const failed = findings.filter(({ level }) =>
        strict ? level !== 'ok' : level === 'problem',
      );
      if (failed.length > 0) throw new Failure('failed', `Checks that failed: ${failed.length}.`);
    });
}

/** Each byte as one character, and those beyond ASCII as \xNN. */
export const bytesOf = (raw: Buffer[]): string =>
  JSON.stringify(raw.map((bytes) => bytes.toString('latin1'))).replace(
    /[\x7f-\xff]/g,
    (character) => `\\x${character.charCodeAt(0).toString(16)}`,
  );

function describeFinding({ level, check, subject, message, fix }: RedisMqFinding): string {
  const line = `${level.padEnd(9)}${check.padEnd(13)}${plain(`${subject}: ${message}`)}`;
  return fix === undefined ? line : `${line}\n${' '.repeat(22)}Fix: ${plain(fix)}`;
}

function notesOn(row: RedisMqQueueStats): string {
  const notes = [
    row.paused && 'paused',
    row.group === null ? 'no group' : row.consumers === 0 && 'no consumer',
    row.stalled && 'stalled',
    row.blocksRetention && 'blocks retention',
    row.foreign && "another program's",
    row.expired > 0 && `${row.expired} expired`,
  ];
  return notes.filter(Boolean).join(', ');
}

function statsTable(rows: RedisMqQueueStats[], rateOf?: RateOf): string {
  if (rows.length === 0) return 'No patterns. If you expected some, check --url and --prefix.';
  const head = ['pattern', 'group', 'mode', ...COUNTS, 'oldest', 'consumers'];
  return table(
    [...head, ...(rateOf ? ['done/s'] : []), 'notes'].map((name) => name.toUpperCase()),
    rows.map((row) => [
      ...[row.pattern, row.group ?? '-', row.mode],
      ...COUNTS.map((name) => row[name]),
      row.oldestAgeMs === null ? '?' : row.oldestAgeMs === 0 ? '-' : ms(row.oldestAgeMs),
      row.consumers,
      ...(rateOf ? [rateOf(row)] : []),
      notesOn(row),
    ]),
    'OLDEST',
  );
}

async function watch(session: Session, query: RedisMqStatsQuery, gapMs: number): Promise<void> {
  const { stdout } = session.host;
  const signal = session.host.interrupted();
  const keyOf = ({ pattern, group }: RedisMqQueueStats): string => JSON.stringify([pattern, group]);
  let before: { at: number; completed: Map<string, number> } | undefined;
  while (!signal.aborted) {
    try {
      const rows = await session.admin.stats(query);
      const at = performance.now();
      const rateOf: RateOf = (row) => {
        const done = row.completed - (before?.completed.get(keyOf(row)) ?? row.completed);
        return done > 0 && before ? Math.round((done * 1000) / (at - before.at)) : 0;
      };
      if (stdout.isTTY && !session.isJson) stdout.write(CLEAR_SCREEN);
      await session.print(rows, () => `${new Date().toISOString()}\n${statsTable(rows, rateOf)}\n`);
      before = { at, completed: new Map(rows.map((row) => [keyOf(row), row.completed])) };
    } catch (error) {
      // An outage is when someone most wants the watch to go on.
      if (!before || !(hasCode(error, 'UNAVAILABLE') || hasCode(error, 'TIMEOUT'))) throw error;
      session.note(messageOf(error));
    }
    await sleep(gapMs, undefined, { signal }).catch(ignore);
  }
}
