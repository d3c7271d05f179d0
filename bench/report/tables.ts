import { rowId } from '../case.js';
import type { Metric } from '../metrics.js';
import { HEADLINE } from '../suites/headline.js';
import { WIDE, type WideCase } from '../suites/wide.js';
import { cell, notes, number, table } from './format.js';
import { goalsTable } from './goals-table.js';
import { medianOf, type Row, type Rows } from './results.js';

const HEADLINE_NOTES: Metric[] = [
  'p50Ms',
  'p99Ms',
  'earliestMs',
  'bytesPerMessage',
  'commandRate',
  'cpuPercent',
];
const WIDE_NOTES: Metric[] = [
  'firstTenthRate',
  'lastTenthRate',
  'firstTenthRssMb',
  'lastTenthRssMb',
  'recoveryMs',
];

function headlineTable(rows: Rows): string {
  const lines = HEADLINE.flatMap(({ name, title, subjects }) =>
    subjects
      .filter((subject) => rows[rowId(name, subject)])
      .map((subject, index) => {
        const row = rows[rowId(name, subject)]!;
        return [
          index === 0 ? `${title} (\`${name}\`)` : '',
          subject,
          cell(row, 'emitRate'),
          cell(row, 'handledRate'),
          notes(row, HEADLINE_NOTES),
        ];
      }),
  );
  return table(['Case', 'Subject', 'Emitted', 'Handled', 'Other figures'], lines);
}

function wideLine({ name, title, baseline, subjects }: WideCase, row: Row, rows: Rows): string[] {
  function againstPlain(metric: Metric): string {
    const [value, plain] = [row, rows[rowId(baseline, 'ours')]].map((of) => medianOf(of, metric));
    return value && plain && name !== baseline ? `${number(value / plain)}×` : '';
  }
  const peerNotes = subjects.slice(1).flatMap((peer) => {
    const peerRow = rows[rowId(name, peer)];
    return peerRow ? [`${peer}: ${notes(peerRow, ['emitRate', 'handledRate'])}`] : [];
  });
  const slowest = row.slowestCommand
    ? `${cell(row, 'slowestCommandMs')} ${row.slowestCommand}`
    : 'under 1 ms';
  return [
    `${title} (\`${name}\`)`,
    cell(row, 'emitRate'),
    againstPlain('emitRate'),
    cell(row, 'handledRate'),
    againstPlain('handledRate'),
    row.failure ? '' : slowest,
    cell(row, 'peakRssMb'),
    [notes(row, WIDE_NOTES), ...peerNotes].filter(Boolean).join('; '),
  ];
}

function wideTable(rows: Rows): string {
  const lines = WIDE.flatMap((wideCase) => {
    const row = rows[rowId(wideCase.name, wideCase.subjects[0]!)];
    return row ? [wideLine(wideCase, row, rows)] : [];
  });
  return table(
    ['Case', 'Emitted', 'Of plain', 'Handled', 'Of plain', 'Longest command', 'Peak RSS', 'Notes'],
    lines,
  );
}

/** Each table under the name of its marker in the docs. */
export function tables(rows: Rows): Record<string, string> {
  return { headline: headlineTable(rows), goals: goalsTable(rows), wide: wideTable(rows) };
}
