import { hasCode } from '../../core/errors.js';
import type { OutgoingReply } from '../../core/message.js';
import type { Connections } from '../../redis/connections.js';
import { together } from '../../redis/link.js';
import { encodeReply } from '../../wire/replies.js';
import { Script } from '../script.js';

/** Each reply sets the inbox's expiry anew, so one whose deadline is near must not cut off the others. */
const MIN_INBOX_LIFE_MS = 60_000;

const REPLY_WHEN_FULL = Script.of('store/replies/push-when-full');

/** Stores replies that all go to one caller. */
export async function deliverToInbox(
  connections: Connections,
  replies: readonly OutgoingReply[],
  from: string,
): Promise<void> {
  const inbox = connections.keys.inbox(replies[0]?.address.to ?? '');
  const batch = `[${replies.map((reply) => encodeReply(reply, from)).join()}]`;
  const expiresAt = replies.reduce((last, reply) => Math.max(last, reply.expiresAt), 0);
  const keepMs = Math.ceil(Math.max(expiresAt - connections.now(), MIN_INBOX_LIFE_MS));
  const link = connections.linkFor(inbox);
  try {
    await link.use((redis) =>
      together(redis, () => [redis.lpush(inbox, batch), redis.pexpire(inbox, keepMs)]),
    );
  } catch (error) {
    if (!hasCode(error, 'OUT_OF_MEMORY')) throw error;
    await link.use((redis) => REPLY_WHEN_FULL.run(redis, 1, [inbox, batch, keepMs]));
  }
}
