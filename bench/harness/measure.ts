import { type Case, rowId } from '../case.js';
import { nowMs } from '../message.js';
import type { Metric } from '../metrics.js';
import { notes, number } from '../report/format.js';
import type { Row, Rows } from '../report/results.js';
import type { SubjectName } from '../subjects/index.js';
import { type Run, runOnce, type RunOptions } from './run-once.js';

const PROGRESS_METRICS: Metric[] = [
  'messages',
  'emitRate',
  'handledRate',
  'perCpuSecond',
  'producerMicros',
  'consumerMicros',
  'redisEmitMicros',
  'redisMicros',
  'scriptsPerMessage',
  'p99Ms',
  'commandsPerMonth',
];

function addRun(row: Row, { figures, slowestCommand }: Run): Row {
  const slowestSoFarMs = Math.max(0, ...(row.figures.slowestCommandMs ?? []));
  if (figures.slowestCommandMs! > slowestSoFarMs) row.slowestCommand = slowestCommand;
  for (const [metric, value] of Object.entries(figures)) {
    (row.figures[metric as Metric] ??= []).push(Number(value.toPrecision(4)));
  }
  row.runs++;
  return row;
}

/** Runs every subject of every case once before any runs again, so that drift hits all alike. */
export async function measure(cases: Case[], runs: number, options: RunOptions): Promise<Rows> {
  const rows: Rows = {};
  const emptyRow = (): Row => ({ figures: {}, runs: 0, scale: options.scale });

  async function runInto(benchCase: Case, subject: SubjectName, round: number): Promise<void> {
    const id = rowId(benchCase.name, subject);
    const row = (rows[id] ??= emptyRow());
    if (row.failure) return;
    const startedAtMs = nowMs();
    let outcome: string;
    try {
      const run = await runOnce(benchCase, subject, options);
      addRun(row, run);
      outcome = notes(addRun({ ...emptyRow(), scale: 1 }, run), PROGRESS_METRICS);
    } catch (error) {
      row.failure = String((error as Error).message ?? error).split('\n')[0]!;
      outcome = `FAILED: ${(error as Error).stack ?? row.failure}`;
    }
    const seconds = number((nowMs() - startedAtMs) / 1000);
    console.error(`[${round}/${runs}] ${id} in ${seconds} s: ${outcome}`);
  }

  const rounds = Array.from({ length: runs }, (_, index) => index + 1);
  for (const round of rounds) {
    for (const benchCase of cases.filter(({ runsAtOnce }) => !runsAtOnce)) {
      for (const subject of benchCase.subjects) await runInto(benchCase, subject, round);
    }
  }
  await Promise.all(
    cases
      .filter(({ runsAtOnce }) => runsAtOnce)
      .flatMap((benchCase) =>
        benchCase.subjects.flatMap((subject) =>
          rounds.map((round) => runInto(benchCase, subject, round)),
        ),
      ),
  );
  return rows;
}
