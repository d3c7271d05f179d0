import * as echarts from 'echarts';
import { rowId } from '../case.js';
import type { Metric } from '../metrics.js';
import { isOurs, type SubjectName } from '../subjects/index.js';
import { HEADLINE } from '../suites/headline.js';
import { TRAFFIC } from '../suites/traffic.js';
import { LABELS } from './comparison.js';
import { number } from './format.js';
import { medianOf, type Rows } from './results.js';

const PANELS: [title: string, caseName: string, metric: Metric][] = [
  ['Drain a backlog', 'backlog', 'handledRate'],
  ['Emit, 256 calls in flight', 'backlog', 'emitRate'],
  ['Producer and consumer together', 'together', 'handledRate'],
  ['Requests, 256 in flight', 'send', 'handledRate'],
  ['Ordered drain, 1,000 keys', 'ordered', 'handledRate'],
  ['Two replicas, 2 KB orders, validated, on disk', 'service-validated', 'handledRate'],
];

const WIDTH = 960;
const COLUMNS = 2;
const LABEL_WIDTH = 170;
const VALUE_WIDTH = 84;
const BAR_HEIGHT = 24;
const TITLE_HEIGHT = 28;
const GAP = 24;

interface Panel {
  title: string;
  bars: { subject: SubjectName; value: number }[];
}

function panelsFrom(rows: Rows): Panel[] {
  return PANELS.map(([title, caseName, metric]) => ({
    title,
    bars: [...HEADLINE, ...TRAFFIC]
      .find(({ name }) => name === caseName)!
      .subjects.flatMap((subject) => {
        const value = medianOf(rows[rowId(caseName, subject)], metric);
        return value === undefined ? [] : [{ subject, value }];
      })
      .sort((a, b) => a.value - b.value),
  })).filter(({ bars }) => bars.length > 0);
}

/** The headline rates as an SVG document, if there are any. */
export function chart(rows: Rows): string | undefined {
  const panels = panelsFrom(rows);
  if (panels.length === 0) return undefined;

  let top = 0;
  let bottom = 2 * GAP;
  const placed = panels.map((panel, index) => {
    if (index % COLUMNS === 0) top = bottom;
    const height = panel.bars.length * BAR_HEIGHT;
    bottom = Math.max(bottom, top + TITLE_HEIGHT + height + GAP);
    return { ...panel, top, height, left: ((index % COLUMNS) * WIDTH) / COLUMNS + 12 };
  });

  const canvas = echarts.init(null, null, {
    renderer: 'svg',
    ssr: true,
    width: WIDTH,
    height: bottom,
  });
  canvas.setOption({
    animation: false,
    backgroundColor: '#fff',
    title: [
      { text: 'Messages per second (longer is faster; each panel has its own scale)', top: 8 },
      ...placed.map(({ title, top, left }) => ({ text: title, top, left })),
    ].map((title) => ({ ...title, textStyle: { fontSize: 14 } })),
    grid: placed.map(({ top, left, height }) => ({
      top: top + TITLE_HEIGHT,
      left: left + LABEL_WIDTH,
      width: WIDTH / COLUMNS - LABEL_WIDTH - VALUE_WIDTH,
      height,
    })),
    xAxis: placed.map((_, gridIndex) => ({ gridIndex, show: false, max: 'dataMax' })),
    yAxis: placed.map(({ bars }, gridIndex) => ({
      gridIndex,
      type: 'category',
      data: bars.map(({ subject }) => LABELS[subject] ?? subject),
    })),
    series: placed.map(({ bars }, index) => ({
      type: 'bar',
      xAxisIndex: index,
      yAxisIndex: index,
      silent: true,
      data: bars.map(({ subject, value }) => ({
        value,
        itemStyle: { color: isOurs(subject) ? '#d6244f' : '#9aa3ad' },
        label: { show: true, position: 'right', formatter: number(value) },
      })),
    })),
  });
  const svg = canvas.renderToSVGString();
  canvas.dispose();
  return `${svg}\n`;
}
