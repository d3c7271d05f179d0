import { rowId } from '../case.js';
import { type Metric, METRICS } from '../metrics.js';
import type { SubjectName } from '../subjects/index.js';
import { middle, number, table } from './format.js';
import { medianOf, type Rows } from './results.js';

/** The peers' figures may come from another case than ours. */
type Line = [title: string, caseName: string, metric: Metric, peersCase?: string];

const LINES: Line[] = [
  ['Drain a backlog', 'backlog', 'handledRate'],
  ['Drain 2 KB orders', 'order-2kb', 'handledRate'],
  ['Drain 10 KB orders', 'order-10kb', 'handledRate'],
  ['Drain 200 patterns', 'patterns-200', 'handledRate'],
  ['Drain in order, 1,000 keys', 'ordered', 'handledRate'],
  ['Drain delayed messages', 'delayed', 'handledRate'],
  ['Every message fails once', 'retry-storm', 'handledRate'],
  ['1 ms handlers, 100 at a time', 'handler-1ms', 'handledRate'],
  ['20 ms handlers, 500 at a time', 'handler-20ms', 'handledRate'],
  ['Emit', 'backlog', 'emitRate'],
  ['Emit, against bulk calls', 'backlog', 'emitRate', 'bulk'],
  ['Emit one at a time', 'emit-one', 'emitRate'],
  ['Emit 2 KB orders', 'order-2kb', 'emitRate'],
  ['Emit 10 KB orders', 'order-10kb', 'emitRate'],
  ['Emit over 200 patterns', 'patterns-200', 'emitRate'],
  ['Emit delayed messages', 'delayed', 'emitRate'],
  ['Producer and consumer together', 'together', 'handledRate'],
  ['Service', 'service', 'handledRate'],
  ['Service, validated', 'service-validated', 'handledRate'],
  ['Trickle, messages per CPU second', 'trickle', 'perCpuSecond'],
  ['The same over 50 patterns', 'trickle-50', 'perCpuSecond'],
  ['Trickle, emit to handler, p99', 'trickle', 'p99Ms'],
  ['Lateness of delayed messages, p99', 'lateness', 'p99Ms'],
  ['Send', 'send', 'handledRate'],
  ['Send with no lead-in', 'send-cold', 'handledRate'],
  ['Send one at a time, p50', 'send-one', 'p50Ms'],
  ['Memory per waiting message', 'backlog', 'bytesPerMessage'],
];

/** A case has at most one subject of each column. */
const PEER_COLUMNS: SubjectName[][] = [
  ['bullmq', 'nest-bullmq'],
  ['bee-queue'],
  ['groupmq', 'nest-redis', 'nest-rmq', 'streams-transporter'],
];

export const LABELS: Partial<Record<SubjectName, string>> = {
  ours: 'nestjs-redis-mq',
  'ours-list': 'nestjs-redis-mq, List',
  'ours-pubsub': 'nestjs-redis-mq, Pub/Sub',
  bullmq: 'BullMQ',
  'nest-bullmq': '@nestjs/bullmq',
  'nest-redis': 'Transport.REDIS',
  'nest-rmq': 'Transport.RMQ',
  'bare-loop': 'bare ioredis loop',
};

function lineOf([title, caseName, metric, peersCase = caseName]: Line, rows: Rows): string[] {
  const ours = rows[rowId(caseName, 'ours')];
  const figureOf = (subject?: SubjectName): string =>
    subject ? middle(rows[rowId(peersCase, subject)], metric) : '';
  const [bullmq, beeQueue, other] = PEER_COLUMNS.map((column) => column.find(figureOf));
  const leads = [bullmq, beeQueue, other].flatMap((peer) => {
    const ratio = peer && medianOf(ours, metric)! / medianOf(rows[rowId(peersCase, peer)], metric)!;
    return ratio ? [METRICS[metric].better === 'higher' ? ratio : 1 / ratio] : [];
  });
  return [
    title,
    middle(ours, metric),
    leads.length > 0 ? `${number(Math.min(...leads))}×` : '',
    figureOf(bullmq),
    figureOf(beeQueue),
    other ? `${LABELS[other] ?? other} ${figureOf(other)}` : '',
    figureOf('bare-loop'),
  ];
}

/** One line for each workload, with our lead over the best of its peers. */
export function comparisonTable(rows: Rows): string {
  return table(
    ['Workload', 'Ours', 'Lead', 'BullMQ', 'bee-queue', 'Other', 'Bare loop'],
    LINES.map((line) => lineOf(line, rows)).filter(([, ours]) => ours),
  );
}
