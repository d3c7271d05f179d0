import os from 'node:os';
import { markdownTable } from 'markdown-table';
import type { Fault, Run } from './history.js';
import type { Result } from './judge.js';
import { LANES } from './plan.mjs';
import type { ChaosOptions } from './run.js';

const EXAMPLES = 3;

const figure = (value: number) => value.toLocaleString('en');
const sum = (values: Iterable<number>) => [...values].reduce((all, value) => all + value, 0);

const table = (head: string[], rows: [string, ...number[]][]) =>
  markdownTable([head, ...rows.map(([name, ...values]) => [name, ...values.map(figure)])], {
    align: head.map((_, column) => (column === 0 ? 'l' : 'r')),
  });

export const hasPassed = ({ queues, surprises }: Result) =>
  surprises.length === 0 && queues.every(({ violations }) => violations.length === 0);

/** The result as Markdown. */
export function summarise(options: ChaosOptions, result: Result, seconds: number): string {
  const { queues, faults, emits } = result;
  const explainedBy = (fault: Fault) =>
    sum(queues.map((queue) => queue.duplicates.get(fault) ?? 0));
  const faultRows = [...new Set(faults.map(({ name }) => name))].sort().map((name) => {
    const ofKind = faults.filter((fault) => fault.name === name);
    return [name, ofKind.length, sum(ofKind.map(explainedBy))] as [string, number, number];
  });
  return [
    `Seed ${options.seed}, ${options.deployment}: ${figure(emits.confirmed)} confirmed messages and ${faults.length} faults ` +
      `in ${Math.round(seconds)} s. ${figure(emits.refused)} emits were refused and ` +
      `${figure(emits.unconfirmed)} ended unconfirmed. Redis lost the writes of ${figure(result.forgotten)} messages. ` +
      `Redis ${result.redisVersion}, Node ${process.versions.node}, ${os.availableParallelism()} cores.`,
    table(
      [
        'Queue',
        'Confirmed',
        'Handler runs',
        'Dead letters',
        'Duplicates',
        'Lost by Redis',
        'Lost',
        'Other violations',
      ],
      queues.map(({ name, confirmed, runs, deadLetters, duplicates, lostByRedis, violations }) => {
        const lost = violations.filter(({ rule }) => rule === 'lost').length;
        return [
          name,
          confirmed,
          runs,
          deadLetters,
          sum(duplicates.values()),
          lostByRedis,
          lost,
          violations.length - lost,
        ];
      }),
    ),
    table(['Fault', 'Times', 'Duplicates it explains'], faultRows),
    ...(hasPassed(result) ? ['PASSED'] : [...problemsOf(result), 'FAILED']),
  ].join('\n\n');
}

function problemsOf({ queues, faults, surprises }: Result): string[] {
  const time = (at: number) => ((at - (faults[0]?.start ?? 0)) / 1000).toFixed(3);
  const span = ({ start, end }: Run | Fault) => `${time(start)} to ${time(end)} s`;
  const describe = (run: Run) =>
    `  ${span(run)}: process ${run.process} ran ${run.id}, attempt ${run.attempt}: ${run.outcome ?? 'cut short'}`;
  const examples = queues.flatMap(({ name, violations }) =>
    [...new Set(violations.map(({ rule }) => rule))].map((rule) => {
      const ofRule = violations.filter((violation) => violation.rule === rule);
      const lines = ofRule
        .slice(0, EXAMPLES)
        .flatMap(({ id, emittedAt, runs }) => [
          `- message ${id}: ${rule}${emittedAt ? ` (emitted at ${time(emittedAt)} s)` : ''}`,
          ...runs.map(describe),
        ]);
      return [`${name}: ${ofRule.length} times "${rule}"`, ...lines].join('\n');
    }),
  );
  const victimOf = ({ process, lanes = [] }: Fault) =>
    process ?? (lanes.length < LANES.length ? `(${lanes.join(' ')})` : '');
  const timeline = faults.map((fault) => `${span(fault)}: ${fault.name} ${victimOf(fault)}`);
  return [...surprises, ...examples, timeline.join('\n')];
}
