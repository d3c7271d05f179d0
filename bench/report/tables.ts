import { rowId } from '../case.js';
import { type Metric, METRICS } from '../metrics.js';
import { GROWTH } from '../suites/growth.js';
import { WIDE, type WideCase } from '../suites/wide.js';
import { comparisonTable } from './comparison.js';
import { middle, notes, number, table } from './format.js';
import { medianOf, type Row, type Rows } from './results.js';

const WIDE_NOTES: Metric[] = ['firstTenthRate', 'lastTenthRate', 'recoveryMs'];
const GROWTH_FIGURES: Metric[] = ['redisMicros', 'scriptsPerMessage', 'commandsPerMonth'];

function wideLine({ name, title, baseline, subjects }: WideCase, row: Row, rows: Rows): string[] {
  const [rate, plain] = [row, rows[rowId(baseline, 'ours')]].map((of) =>
    medianOf(of, 'handledRate'),
  );
  const peerNotes = subjects.slice(1).flatMap((peer) => {
    const peerRow = rows[rowId(name, peer)];
    return peerRow ? [`${peer}: ${notes(peerRow, ['emitRate', 'handledRate'], middle)}`] : [];
  });
  return [
    title,
    middle(row, 'emitRate'),
    middle(row, 'handledRate'),
    rate && plain && name !== baseline ? `${number(rate / plain)}×` : '',
    [notes(row, WIDE_NOTES, middle), ...peerNotes].filter(Boolean).join('; '),
  ];
}

function wideTable(rows: Rows): string {
  const lines = WIDE.flatMap((wideCase) => {
    const row = rows[rowId(wideCase.name, wideCase.subjects[0]!)];
    return row ? [wideLine(wideCase, row, rows)] : [];
  });
  return table(['Case', 'Emitted', 'Handled', 'Of plain', 'Notes'], lines);
}

function growthTable(rows: Rows): string {
  const lines = GROWTH.flatMap(({ name, title, subjects }) => {
    const row = rows[rowId(name, subjects[0]!)];
    return row ? [[title, ...GROWTH_FIGURES.map((metric) => middle(row, metric))]] : [];
  });
  return table(
    ['Case', 'Redis time per message', 'Scripts per message', 'Commands a month'],
    lines,
  );
}

/** Every figure of every row, each with the range of its runs. */
export function details(rows: Rows): string {
  const metrics = Object.keys(METRICS) as Metric[];
  return Object.entries(rows)
    .map(([id, row]) => `${id}: ${[notes(row, metrics), row.slowestCommand].join(' ')}`)
    .join('\n');
}

/** Each table under the name of its marker in the docs. */
export function tables(rows: Rows): Record<string, string> {
  return { comparison: comparisonTable(rows), growth: growthTable(rows), wide: wideTable(rows) };
}
