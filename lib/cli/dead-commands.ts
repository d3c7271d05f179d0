import cliProgress from 'cli-progress';
import { Option } from 'commander';
import type { Command } from 'commander';
import type { RedisMqDeadLetter, RedisMqReplayRequest } from '../core/admin-types.js';
import { errorLines, quote } from '../core/errors.js';
import { groupCommand, wholeNumber } from './arguments.js';
import { Failure } from './failure.js';
import { bytesOf } from './inspect-commands.js';
import { queueOf } from './session.js';
import type { Session } from './session.js';
import { clip, json, plain, table } from './text.js';

const ERROR_FLAG = ['-e, --error <text>', 'only those whose error contains this text'] as const;

interface ListFlags {
  error?: string;
  limit: number;
  cursor?: string;
  newest?: true;
}

interface SelectionFlags {
  error?: string;
  all?: true;
  yes?: true;
}

export function addDeadCommands(program: Command, session: Session): void {
  const dead = program.command('dead').description('list, show, replay or discard dead letters');

  groupCommand(dead, 'list', 'list dead letters, oldest first')
    .option(...ERROR_FLAG)
    .option('-n, --limit <count>', 'how many to show', wholeNumber, 20)
    .option('--cursor <cursor>', 'go on from an earlier page')
    .option('--newest', 'newest first')
    .action(async (pattern: string, group: string, { newest, ...flags }: ListFlags) => {
      const order = newest ? 'newest' : 'oldest';
      const page = await session.admin.deadLetters({ ...queueOf(pattern, group), ...flags, order });
      await session.print(page, () => listTable(page.items));
      if (page.cursor !== null && !session.isJson) session.note(`More: --cursor ${page.cursor}`);
    });

  groupCommand(dead, 'show', 'show one dead letter, with its payload and stack')
    .argument('<id>', 'as "dead list" shows it')
    .action(async (pattern: string, group: string, id: string) => {
      const letter = await session.admin.deadLetter({ ...queueOf(pattern, group), id });
      if (!letter) throw new Failure('notFound', `There is no dead letter ${quote(id)}.`);
      await session.print(letter, () => describe(letter));
    });

  selecting(groupCommand(dead, 'replay', 'give dead letters back to their group'))
    // Accepted so that a script can pass it to every command.
    .addOption(new Option('-y, --yes').hideHelp())
    .action(async (pattern: string, group: string, ids: string[], flags: SelectionFlags) => {
      const request = { ...queueOf(pattern, group), ...selectionOf(ids, flags) };
      await remove(session, 'replayed', request, (all) => session.admin.replay(all));
    });

  selecting(groupCommand(dead, 'discard', 'delete dead letters for good'))
    .option('-y, --yes', 'do not ask')
    .action(async (pattern: string, group: string, ids: string[], flags: SelectionFlags) => {
      const queue = queueOf(pattern, group);
      const request = { ...queue, ...selectionOf(ids, flags) };
      const count = request.ids?.length ?? `all ${(await session.admin.stats(queue))[0]?.dead}`;
      const which =
        flags.error === undefined
          ? `${count} dead letters`
          : `the dead letters whose error contains ${quote(flags.error)}`;
      await session.confirm(`Delete ${which} of ${quote(pattern)} ${quote(group)}?`, flags);
      await remove(session, 'discarded', request, (all) =>
        session.admin.discard({ ...all, all: flags.all }),
      );
    });
}

function selecting(command: Command): Command {
  return command
    .argument('[ids...]', 'as "dead list" shows them')
    .option(...ERROR_FLAG)
    .option('--all', 'all of them');
}

function selectionOf(
  ids: string[],
  { error, all }: SelectionFlags,
): Pick<RedisMqReplayRequest, 'ids' | 'error'> {
  if (ids.length === 0 ? !all && error === undefined : all || error !== undefined) {
    throw new Failure('usage', 'Say which dead letters: either ids, or --error <text>, or --all.');
  }
  return ids.length > 0 ? { ids: [...new Set(ids)] } : { error };
}

async function remove(
  session: Session,
  verb: 'replayed' | 'discarded',
  request: RedisMqReplayRequest,
  work: (request: RedisMqReplayRequest) => Promise<number>,
): Promise<void> {
  // It draws only on a terminal.
  const bar = new cliProgress.SingleBar({
    stream: session.host.stderr,
    format: `{bar} {percentage}%  {done} ${verb}  {eta}s left`,
    clearOnComplete: true,
    linewrap: true,
  });
  let isStarted = false;
  const count = await work({
    ...request,
    onProgress: ({ done, seen, total }) => {
      if (isStarted) bar.update(seen, { done });
      else if (seen < total) bar.start(total, seen, { done });
      isStarted = true;
    },
  }).finally(() => bar.stop());
  await session.print({ [verb]: count }, () => `Dead letters ${verb}: ${count}.`);
  const missing = (request.ids?.length ?? count) - count;
  if (missing > 0) throw new Failure('notFound', `Ids that name no dead letter: ${missing}.`);
}

function listTable(letters: RedisMqDeadLetter[]): string {
  if (letters.length === 0) return 'No dead letters.';
  return table(
    ['ID', 'FAILED', 'ATTEMPTS', 'ERROR', 'PAYLOAD'],
    letters.map(({ id, failedAt, attempts, error, data, raw }) => [
      ...[id, new Date(failedAt).toISOString(), attempts],
      clip(`${error.name}: ${error.message}`, 60),
      raw ? '(cannot be decoded)' : clip(json(data), 40),
    ]),
  );
}

function describe(letter: RedisMqDeadLetter): string {
  const { id, failedAt, attempts, key, headers, error, data, raw } = letter;
  const indent = (text: string): string => text.replace(/^/gm, '  ');
  return [
    `Id:        ${plain(id)}`,
    `Failed:    ${new Date(failedAt).toISOString()}`,
    `Attempts:  ${attempts}`,
    ...(key === undefined ? [] : [`Key:       ${plain(key)}`]),
    `Headers:   ${json(headers)}`,
    ...errorLines(error).map(
      (line, index) => `${index === 0 ? 'Error:    ' : 'Caused by:'} ${plain(line)}`,
    ),
    ...(raw ? ['Raw bytes:', indent(bytesOf(raw))] : ['Payload:', indent(json(data, 2))]),
    ...(error.stack === undefined ? [] : ['Stack:', indent(error.stack)]),
  ].join('\n');
}
