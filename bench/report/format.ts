import { markdownTable } from 'markdown-table';
import { extent } from 'simple-statistics';
import { type Metric, METRICS } from '../metrics.js';
import { medianOf, type Row, valuesOf } from './results.js';

const threeDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

export function number(value: number): string {
  return threeDigits.format(value);
}

export function figure(value: number, metric: Metric): string {
  return number(value) + METRICS[metric].unit;
}

export function middle(row: Row | undefined, metric: Metric): string {
  const value = medianOf(row, metric);
  return value === undefined ? '' : figure(value, metric);
}

/** The median and, with several runs, their range. */
export function cell(row: Row | undefined, metric: Metric): string {
  const values = valuesOf(row, metric);
  if (!values) return '';
  const [low, high] = extent(values).map(number);
  const spread = low === high ? '' : ` (${low}–${high})`;
  return middle(row, metric) + spread;
}

/** The row's failure, or those of the metrics that it has, each with its label. */
export function notes(row: Row, metrics: Metric[], show = cell): string {
  if (row.failure) return `FAILED: ${row.failure}`;
  return [
    ...metrics
      .filter((metric) => valuesOf(row, metric))
      .map((metric) => `${METRICS[metric].label} ${show(row, metric)}`),
    ...(row.scale === 1 ? [] : [`at scale ${row.scale}`]),
  ].join('; ');
}

/** A Markdown table without its empty columns; nothing at all if it has no lines. */
export function table(header: string[], lines: string[][]): string {
  if (lines.length === 0) return '';
  const isUsed = header.map((_, column) => lines.some((line) => line[column]));
  return markdownTable([header, ...lines].map((line) => line.filter((_, at) => isUsed[at])));
}
