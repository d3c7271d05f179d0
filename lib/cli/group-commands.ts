import type { Command } from 'commander';
import { describeCounts } from '../admin/groups.js';
import { check } from '../admin/requests.js';
import type { RedisMqQueueRef } from '../core/admin-types.js';
import { quote } from '../core/errors.js';
import { duration, groupCommand } from './arguments.js';
import { Failure } from './failure.js';
import { queueOf } from './session.js';
import type { Session } from './session.js';

const POSITIONS = 'an ISO 8601 time, a stream id, epoch milliseconds, "oldest" or "newest"';

export function addGroupCommands(program: Command, session: Session): void {
  const countsOf = async (queue: RedisMqQueueRef): Promise<string> =>
    (await session.admin.stats(queue)).map(describeCounts).join();

  groupCommand(program, 'pause', 'stop all of a group from starting messages').action(
    async (pattern: string, group: string) => {
      await session.admin.pause(queueOf(pattern, group));
      await session.print({ paused: true }, () => 'Paused. Running handlers will finish.');
    },
  );

  groupCommand(program, 'resume', 'end a pause').action(async (pattern: string, group: string) => {
    await session.admin.resume(queueOf(pattern, group));
    await session.print({ paused: false }, () => 'Resumed.');
  });

  groupCommand(
    program,
    'seek',
    'move a group in its stream, to run history again or skip a backlog',
  )
    .argument('[to]', POSITIONS)
    .option('--back <duration>', 'instead of [to]: this long before now, such as 15m', duration)
    .option('-y, --yes', 'do not ask')
    .action(async (pattern: string, group: string, given?: string, flags: SeekFlags = {}) => {
      const [queue, to] = [queueOf(pattern, group), await positionOf(session, given, flags.back)];
      // Checked first, so that nobody is asked to agree to what cannot be done.
      check.seek({ ...queue, to });
      await session.confirm(
        `${quote(pattern)} ${quote(group)} has ${await countsOf(queue)}. Move it to ${to}? ` +
          'Messages from there on run again, and unread ones before it never run.',
        flags,
      );
      await session.admin.seek({ ...queue, to });
      await session.print({ to }, () => `Moved to ${to}.`);
    });

  groupCommand(program, 'remove-group', 'delete a group whose service is gone')
    .option('--force', 'also if it has unfinished messages or dead letters')
    .option('-y, --yes', 'do not ask')
    .action(async (pattern: string, group: string, flags: { force?: true; yes?: true }) => {
      const queue = queueOf(pattern, group);
      const question = `${quote(pattern)} ${quote(group)} has ${await countsOf(queue)}. Remove it?`;
      await session.confirm(question, flags);
      await session.admin.removeGroup({ ...queue, force: flags.force });
      await session.print({ removed: true }, () => 'Removed.');
    });
}

interface SeekFlags {
  back?: number;
  yes?: true;
}

async function positionOf(
  session: Session,
  to: string | undefined,
  backMs: number | undefined,
): Promise<string> {
  if (to !== undefined && backMs === undefined) return to;
  if (to === undefined && backMs !== undefined) {
    return new Date(Math.max(0, (await session.admin.now()) - backMs)).toISOString();
  }
  throw new Failure('usage', `Give either --back <duration>, or ${POSITIONS}.`);
}
