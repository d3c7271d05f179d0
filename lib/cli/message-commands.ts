import { InvalidArgumentError, Option } from 'commander';
import type { Command } from 'commander';
import { hasCode, quote } from '../core/errors.js';
import type { RedisMqMode } from '../core/options.js';
import { RedisMqClient } from '../nest/client.js';
import { duration, PATTERN } from './arguments.js';
import { emitAll, sendAll } from './delivery.js';
import type { Payload } from './json-lines.js';
import { readPayloads } from './payload.js';
import { checkRecords, recordOf } from './records.js';
import type { RecordFlags } from './records.js';
import { patternOf } from './session.js';
import type { Session } from './session.js';

interface MessageFlags extends RecordFlags {
  mode?: RedisMqMode;
  file?: string;
}

export function addMessageCommands(program: Command, session: Session): void {
  messageCommand(program, 'emit', 'publish an event, and print its id')
    .option('--id <id>', 'its id; a repeat within an hour stores nothing')
    .option('--delay <duration>', 'deliver it after this long', duration)
    .option('--ttl <duration>', 'skip it if it has not started this long after it is due', duration)
    .option('--flat', 'store plain fields or the bare string, for other languages')
    .action((pattern: string, payload: string | undefined, flags: MessageFlags) =>
      withClient(session, pattern, payload, flags, (client, payloads) =>
        emitAll(session, payloads, (text, onId) =>
          client.emit(patternOf(pattern), recordOf(text, flags)).forEach(onId),
        ),
      ),
    );

  messageCommand(program, 'send', 'send a request, and print each reply as a line of JSON').action(
    (pattern: string, payload: string | undefined, flags: MessageFlags) =>
      withClient(session, pattern, payload, flags, (client, payloads) =>
        sendAll(session, payloads, (text, onReply) =>
          client.send<unknown>(patternOf(pattern), recordOf(text, flags)).forEach(onReply),
        ),
      ),
  );
}

function messageCommand(program: Command, name: string, description: string): Command {
  const mode = new Option('--mode <mode>', "default: the pattern's, or streams for a new one");
  return program
    .command(name)
    .description(description)
    .argument('<pattern>', PATTERN)
    .argument('[payload]', 'JSON; read from stdin if it is left out or "-"')
    .option('--file <path>', 'read one JSON value, or one message a line; "-" is stdin', onlyFile)
    .addOption(mode.choices(['streams', 'list', 'pubsub']))
    .option('--key <key>', 'its key, for an ordered handler')
    .option('-H, --header <name=value>', 'a header; may be repeated', addHeader);
}

function addHeader(text: string, headers: [string, string][] = []): [string, string][] {
  const split = text.indexOf('=');
  if (split < 1) throw new InvalidArgumentError('Give a header as name=value.');
  return [...headers, [text.slice(0, split), text.slice(split + 1)]];
}

function onlyFile(path: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new InvalidArgumentError('--file takes one file.');
  return path;
}

async function modeOf(session: Session, pattern: string): Promise<RedisMqMode | undefined> {
  try {
    return (await session.admin.stats({ pattern: patternOf(pattern) }))[0]?.mode;
  } catch (error) {
    // A producer's user may not be allowed to read the stats.
    if (hasCode(error, 'FORBIDDEN')) return undefined;
    if (!hasCode(error, 'NOT_FOUND')) throw error;
    session.note(`Pattern ${quote(pattern)} is new: no group consumes it yet.`);
    return undefined;
  }
}

async function withClient(
  session: Session,
  pattern: string,
  payload: string | undefined,
  flags: MessageFlags,
  work: (client: RedisMqClient, payloads: Payload[]) => Promise<void>,
): Promise<void> {
  const payloads = await readPayloads(payload, flags.file, session.host);
  const mode = flags.mode ?? (await modeOf(session, pattern));
  checkRecords(payloads, flags, mode ?? 'streams');
  // Whether eviction is acceptable is for the services to decide; `doctor` reports it.
  const client = new RedisMqClient({ ...session.options, mode, allowEviction: true });
  client.on('duplicate', ({ id }) =>
    session.note(`Nothing was stored: id ${quote(id)} is a repeat.`),
  );
  try {
    await client.connect();
    await work(client, payloads);
  } finally {
    await client.close();
  }
}
