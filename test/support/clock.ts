import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';

const SOURCE = path.join(import.meta.dirname, 'clock.c');
const CACHE = path.join(import.meta.dirname, '../../node_modules/.cache/redis-clock');
const ADVICE = "Stepping Redis's clock needs Linux, and a C compiler as `cc`.";

/** Whether `hasOwnClock` works here. Skip such tests if not. With REQUIRE_CLOCK, throws instead. */
export function canStepClock(): boolean {
  if (process.platform === 'linux' && spawnSync('cc', ['--version']).status === 0) return true;
  if (process.env.REQUIRE_CLOCK) throw new Error(ADVICE);
  process.stderr.write(`\nClock steps were SKIPPED. ${ADVICE}\n\n`);
  return false;
}

function compiledLibrary(): string {
  const hash = createHash('sha1').update(fs.readFileSync(SOURCE)).digest('hex');
  const library = path.join(CACHE, `${hash}-${process.arch}.so`);
  if (fs.existsSync(library)) return library;
  if (!canStepClock()) throw new Error(ADVICE);
  fs.mkdirSync(CACHE, { recursive: true });
  // Another test process may be loading it already.
  const draft = `${library}.${process.pid}`;
  execFileSync('cc', ['-O2', '-shared', '-fPIC', '-o', draft, SOURCE, '-ldl']);
  fs.renameSync(draft, library);
  return library;
}

/** The wall clock of the processes that are started with `env`. */
export class Clock {
  readonly env: Record<string, string>;
  offsetMs = 0;
  private readonly file: string;

  constructor(dir: string) {
    this.file = path.join(dir, 'offset.clock');
    fs.writeFileSync(this.file, new BigInt64Array(1));
    this.env = { LD_PRELOAD: compiledLibrary(), CLOCK_OFFSET_FILE: this.file };
  }

  step(ms: number): void {
    this.offsetMs += ms;
    const offsetUs = BigInt64Array.of(BigInt(Math.round(this.offsetMs * 1000)));
    // In place, because the process has the file mapped.
    fs.writeFileSync(this.file, offsetUs, { flag: 'r+' });
  }
}
