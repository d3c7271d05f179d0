import type { Queue } from '../contract.js';
import { age, plural } from './format.js';

const BEHIND_MS = 60_000;

export interface Diagnosis {
  label: string;
  tone: 'bad' | 'warn' | 'good' | 'quiet';
  advice: string;
}

/** The first thing that an operator should know about a queue. */
export function diagnose(queue: Queue & { rate: number | null }): Diagnosis {
  const owed = queue.waiting + queue.running + queue.retrying;
  const say = (label: string, tone: Diagnosis['tone'], advice = ''): Diagnosis => ({
    label,
    tone,
    advice,
  });

  if (queue.group === null) {
    const advice =
      'No service has consumed this pattern yet. Its messages are kept until one does.';
    return say('No group', 'warn', advice);
  }
  if (queue.paused) {
    return say('Paused', 'warn', 'No replica of this group takes a message until it is resumed.');
  }
  if (queue.blocksRetention) {
    const advice =
      'This group has no live consumer, and the stream cannot be trimmed past what it is owed. Start its service, or remove the group if that is gone for good.';
    return say('Blocks retention', 'bad', advice);
  }
  if (queue.foreign) {
    return say('Foreign group', 'quiet', 'Another program reads the stream through this group.');
  }
  if (queue.consumers === 0) {
    const advice = 'No process of this group is connected. Messages are kept until one is.';
    return say('No consumer', owed > 0 ? 'bad' : 'warn', advice);
  }
  if (queue.stalled) {
    const advice =
      'Handlers take every slot of a consumer, and none finishes. If they hang, restart the service and set "timeoutMs".';
    return say('Stalled', 'bad', advice);
  }
  if ((queue.oldestAgeMs ?? 0) > BEHIND_MS && queue.waiting + queue.running > 0) {
    const advice = `The oldest message has been owed for ${age(queue.oldestAgeMs)}. If throughput is zero, handlers hang or fail; otherwise add replicas or raise "concurrency".`;
    return say('Behind', 'bad', advice);
  }
  if (queue.dead > 0) {
    const advice = `${plural(queue.dead, 'message')} failed for good. Fix the cause, then replay.`;
    return say('Dead letters', 'warn', advice);
  }
  if (queue.retrying > 0) {
    return say('Retrying', 'warn', "Some messages wait to run again. The service's log says why.");
  }
  return owed > 0 || queue.rate ? say('Working', 'good') : say('Idle', 'quiet');
}
