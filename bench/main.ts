import { readPlan } from './command-line.js';
import { compileChildren } from './harness/compile.js';
import { measure } from './harness/measure.js';
import { PROFILES } from './harness/run-once.js';
import { goalsTable } from './report/goals-table.js';
import type { Rows } from './report/results.js';
import { details, tables } from './report/tables.js';

const plan = readPlan();
// The chart library is slow to load, and only --write needs it.
const docs = plan.write ? await import('./report/publish.js') : undefined;
const published = await docs?.loadPublished();

compileChildren();
const rows: Rows = {};
for (const { cases, runs } of plan.suites) Object.assign(rows, await measure(cases, runs, plan));

for (const text of [details(rows), ...Object.values(tables(rows)), goalsTable(rows)]) {
  if (text) console.log(`\n${text}`);
}
if (plan.profile) console.log(`\nProfiles are in ${PROFILES}`);
if (published) await docs?.publish(published, rows);
if (Object.values(rows).some(({ failure }) => failure)) process.exitCode = 1;
