import { Command, InvalidArgumentError, Option } from 'commander';
import type { Case } from './case.js';
import { rabbitMqVersion } from './harness/rabbitmq.js';
import { SUBJECTS } from './subjects/index.js';
import { GROWTH } from './suites/growth.js';
import { HEADLINE } from './suites/headline.js';
import { TRAFFIC } from './suites/traffic.js';
import { WIDE } from './suites/wide.js';

const SUITES = { headline: HEADLINE, traffic: TRAFFIC, growth: GROWTH, wide: WIDE };

interface Flags {
  suite?: keyof typeof SUITES | 'all';
  case?: string[];
  subject?: string[];
  runs: number;
  scale: number;
  profile: boolean;
  write: boolean;
}

export interface Plan extends Pick<Flags, 'scale' | 'profile' | 'write'> {
  suites: { cases: Case[]; runs: number }[];
}

function positive(isValid: (value: number) => boolean, kind: string): (text: string) => number {
  return (text) => {
    const value = Number(text);
    if (isValid(value) && value > 0) return value;
    throw new InvalidArgumentError(`Give a ${kind} above 0.`);
  };
}

function names(cases: Case[]): string[] {
  return cases.map(({ name }) => name);
}

export function readPlan(): Plan {
  const program = new Command('npm run bench --')
    .addOption(
      new Option('--suite <name>', 'default: headline, or wherever --case is found').choices([
        ...Object.keys(SUITES),
        'all',
      ]),
    )
    .addOption(
      new Option('--case <names...>', 'only these cases').choices(
        names(Object.values(SUITES).flat()),
      ),
    )
    .addOption(
      new Option('--subject <names...>', 'only these subjects').choices(Object.keys(SUBJECTS)),
    )
    .option('--runs <count>', 'runs of each subject', positive(Number.isInteger, 'whole number'), 3)
    .option(
      '--scale <factor>',
      'multiplies message counts and durations',
      positive(Number.isFinite, 'number'),
      1,
    )
    .option('--profile', 'write CPU profiles of our processes to bench/profiles/', false)
    .addOption(
      new Option('--write', 'update the measured rows in docs/performance.md, and the chart')
        .default(false)
        .conflicts('profile'),
    )
    .parse();

  const flags = program.opts<Flags>();
  const chosen = flags.suite ?? (flags.case ? 'all' : 'headline');
  const isWanted = (subject: string): boolean =>
    (flags.subject?.includes(subject) ?? true) &&
    (subject !== 'nest-rmq' || rabbitMqVersion() !== undefined);
  const suites = Object.entries(SUITES)
    .filter(([name]) => chosen === 'all' || chosen === name)
    .map(([, cases]) => ({
      runs: flags.runs,
      cases: cases
        .filter(({ name }) => flags.case?.includes(name) ?? true)
        .map((benchCase) => ({
          ...benchCase,
          subjects: benchCase.subjects.filter(isWanted),
        }))
        .filter(({ subjects }) => subjects.length > 0),
    }));
  if (suites.every(({ cases }) => cases.length === 0)) {
    program.error('error: no case has that combination of --suite, --case and --subject');
  }
  return { suites, scale: flags.scale, profile: flags.profile, write: flags.write };
}
