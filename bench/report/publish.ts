import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { format, resolveConfig } from 'prettier';
import { chart } from './chart.js';
import { describeEnvironment, type Environment } from './environment.js';
import type { Rows } from './results.js';
import { tables } from './tables.js';

export interface Published {
  environment: Environment;
  rows: Rows;
}

const RESULTS = path.join(import.meta.dirname, '..', 'results.json');
const PAGE = path.join(import.meta.dirname, '..', '..', 'docs', 'performance.md');
const CHART = path.join(path.dirname(PAGE), 'performance.svg');

/** The figures on the page now. New ones may join them only if they come from the same setup. */
export async function loadPublished(): Promise<Published> {
  const environment = await describeEnvironment();
  if (!existsSync(RESULTS)) return { environment, rows: {} };
  const published = JSON.parse(readFileSync(RESULTS, 'utf8')) as Published;
  if (!isDeepStrictEqual(published.environment, environment)) {
    throw new Error(
      'bench/results.json was measured on other hardware or versions, so its rows cannot be ' +
        'compared with new ones. Delete it and run all suites again.',
    );
  }
  return published;
}

function replaceSection(page: string, name: string, content: string): string {
  const section = new RegExp(`(<!-- bench:${name} -->)[^]*(<!-- /bench:${name} -->)`);
  if (!section.test(page)) throw new Error(`docs/performance.md lacks the markers bench:${name}`);
  return page.replace(section, (_, open, close) => `${open}\n\n${content}\n\n${close}`);
}

async function writeFormatted(filepath: string, text: string): Promise<void> {
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}

/** Replaces the measured rows, keeps the others, and draws the page and chart again. */
export async function publish({ environment, rows: kept }: Published, fresh: Rows): Promise<void> {
  const rows = { ...kept, ...fresh };
  await writeFormatted(RESULTS, JSON.stringify({ environment, rows }));

  const svg = chart(rows);
  if (svg) writeFileSync(CHART, svg);
  const sections = {
    ...tables(rows),
    chart: svg ? '![Messages per second, by workload and library](performance.svg)' : '',
    environment: Object.entries(environment)
      .map(([name, value]) => `- ${name}: ${value}`)
      .join('\n'),
  };
  let page = readFileSync(PAGE, 'utf8');
  for (const [name, content] of Object.entries(sections)) {
    page = replaceSection(page, name, content);
  }
  await writeFormatted(PAGE, page);
}
