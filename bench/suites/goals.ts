import type { Metric } from '../metrics.js';

export interface Goal {
  title: string;
  /** Our row, as `case/subject`. */
  row: string;
  metric: Metric;
  /** A multiple of the best row in `against` or, with none there, a figure. */
  target: number;
  against: string[];
}

type GoalLine = [title: string, row: string, metric: Metric, target: number, ...against: string[]];

const peersIn = (name: string): string[] => [`${name}/bullmq`, `${name}/bee-queue`];

/** A multiple of the better of BullMQ and bee-queue in the same case. */
function overPeers(title: string, name: string, metric: Metric, target: number): GoalLine {
  return [title, `${name}/ours`, metric, target, ...peersIn(name)];
}

// prettier-ignore
const LINES: GoalLine[] = [
  overPeers('One message a millisecond',  'trickle',      'perCpuSecond', 1.25),
  overPeers('The same over 50 patterns',  'trickle-50',   'perCpuSecond', 1.25),
  overPeers('Emit to handler, p99',       'trickle',      'p99Ms',        1),
  overPeers('One emit at a time',         'emit-one',     'emitRate',     1),
  overPeers('Emit over 200 patterns',     'patterns-200', 'emitRate',     2),
  overPeers('Emit 2 KB',                  'order-2kb',    'emitRate',     1.5),
  overPeers('Emit 10 KB',                 'order-10kb',   'emitRate',     1.2),
  overPeers('Drain 2 KB',                 'order-2kb',    'handledRate',  4),
  overPeers('Drain 10 KB',                'order-10kb',   'handledRate',  2),
  overPeers('Every message fails once',   'retry-storm',  'handledRate',  1),
  overPeers('1 ms handlers',              'handler-1ms',  'handledRate',  1),
  overPeers('20 ms handlers',             'handler-20ms', 'handledRate',  1),
  overPeers('Drain',                      'backlog',      'handledRate',  12),
  overPeers('Emit',                       'backlog',      'emitRate',     3),
  overPeers('Producer and consumer',      'together',     'handledRate',  5),
  overPeers('Send, 256 in flight',        'send',         'handledRate',  2),
  overPeers('One send, p50',              'send-one',     'p50Ms',        1),
  overPeers('Delayed, scheduling',        'delayed',      'emitRate',     1),
  overPeers('Delayed, delivery',          'delayed',      'handledRate',  3),
  ['Every message fails once',  'retry-storm/ours',       'handledRate',       4,    'retry-storm/bullmq'],
  ['Send, 256 in flight',       'send/ours',              'handledRate',       2,    'send/nest-redis'],
  ['Send, no lead-in',          'send-cold/ours',         'handledRate',       2,    'send-cold/nest-redis'],
  ['One send, p50',             'send-one/ours',          'p50Ms',             1,    'send-one/nest-redis'],
  ['Service',                   'service/ours',           'handledRate',       3,    'service/nest-bullmq'],
  ['Service',                   'service/ours',           'handledRate',       3,    'service/nest-rmq'],
  ['Service, validated',        'service-validated/ours', 'handledRate',       3,    'service-validated/nest-bullmq'],
  ['Service, validated',        'service-validated/ours', 'handledRate',       3,    'service-validated/nest-rmq'],
  ['Ordered drain, 1,000 keys', 'ordered/ours',           'handledRate',       7,    'ordered/groupmq'],
  ['Ordered drain, one key',    'one-key/ours',           'handledRate',       20_000],
  ['Drain, against the limit',  'backlog/ours',           'handledRate',       0.7,  'backlog/bare-loop'],
  ['Emit, against bulk calls',  'backlog/ours',           'emitRate',          1,    ...peersIn('bulk')],
  ['Memory per message',        'backlog/ours',           'bytesPerMessage',   0.5,  'backlog/bee-queue'],
  ['List, drain',               'backlog/ours-list',      'handledRate',       3,    'backlog/bee-queue'],
  ['List, emit',                'backlog/ours-list',      'emitRate',          1.5,  'backlog/bee-queue'],
  ['Pub/Sub events',            'together/ours-pubsub',   'handledRate',       2,    'together/nest-redis'],
  ['Delayed, lateness p99',     'lateness/ours',          'p99Ms',             100],
  ['Idempotent, against plain', 'idempotent/ours',        'handledRate',       0.5,  'backlog/ours'],
  ['2,000 idle patterns to 20', 'beside-2000/ours',       'redisMicros',       2,    'beside-20/ours'],
  ['30 ordered replicas to 3',  'ordered-30/ours',        'scriptsPerMessage', 1.2,  'ordered-3/ours'],
  ['List, 5,000 held to 10',    'held-5000/ours-list',    'redisMicros',       1.5,  'held-10/ours-list'],
  ['Idle, one pattern',         'idle/ours',              'commandsPerMonth',  500_000],
  ['Idle, two by ten patterns', 'idle-2x10/ours',         'commandsPerMonth',  2_000_000],
];

export const GOALS: Goal[] = LINES.map(([title, row, metric, target, ...against]) => ({
  title,
  row,
  metric,
  target,
  against,
}));
