import { Command, CommanderError, Option } from 'commander';
import { CERTIFICATE_REFUSED, messageOf } from '../core/errors.js';
import { duration } from './arguments.js';
import { addDashboardCommand } from './dashboard-command.js';
import { addDeadCommands } from './dead-commands.js';
import { EXIT, exitCodeOf } from './failure.js';
import { addGroupCommands } from './group-commands.js';
import { addInspectCommands } from './inspect-commands.js';
import { addMessageCommands } from './message-commands.js';
import { Session } from './session.js';
import type { GlobalFlags, Host } from './session.js';
import { plain } from './text.js';

const EPILOGUE = `
Examples:
  redis-mq stats --watch
  redis-mq dead list order billing --error timeout
  redis-mq dead replay order billing --all
  redis-mq emit order '{"id":7}' --delay 15m

Exit codes:
  0 done, 1 failed or refused, 2 bad usage, 3 cannot connect or log in, 4 not found`;

const CERTIFICATE_HINT = 'Name its authority with --ca <file>, or skip the check with --insecure.';

/** Runs one command line, and gives its exit code. */
export async function run(args: string[], host: Host): Promise<number> {
  const program = new Command('redis-mq');
  const session = new Session(host, () => program.opts<GlobalFlags>());
  const cluster = new Option('--cluster', 'the URL is a node of a Cluster');
  const insecure = new Option('--insecure', "use TLS without checking Redis's certificate");
  program
    .description('Shows and operates the queues of nestjs-redis-mq.')
    .version(host.version)
    .option('-u, --url <url>', 'where Redis is (default: $REDIS_URL, or redis://127.0.0.1:6379)')
    .addOption(cluster.conflicts('sentinel'))
    .option('--sentinel <name>', 'the URL is a sentinel that watches this service')
    .option('--ca <file>', 'trust the certificate authorities in this PEM file')
    .addOption(insecure.conflicts('ca'))
    .option('--prefix <prefix>', 'the services\' "prefix" (default: $REDIS_MQ_PREFIX)')
    .option('--timeout <duration>', 'per step (default: 10s, and 30s for emit and send)', duration)
    .option('--json', 'print results as JSON')
    .addHelpText('after', EPILOGUE)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => host.stdout.write(text),
      writeErr: (text) => host.stderr.write(text),
      outputError: (text) => session.note(text.trimEnd()),
    })
    .showHelpAfterError('Add --help for usage.')
    .hook('preAction', () => session.prepare())
    .exitOverride();
  addInspectCommands(program, session);
  addDeadCommands(program, session);
  addGroupCommands(program, session);
  addMessageCommands(program, session);
  addDashboardCommand(program, session);

  try {
    await program.parseAsync(args, { from: 'user' });
    return EXIT.ok;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    session.note(`error: ${plain(messageOf(error))}`);
    if (messageOf(error).includes(CERTIFICATE_REFUSED)) session.note(CERTIFICATE_HINT);
    return exitCodeOf(error);
  } finally {
    await session.close();
  }
}
