// Builds dist/esm and dist/cjs. The compiler writes to a temporary folder and the files are then
// renamed into place, so dist/ stays usable during a build and after a failed one.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import manifest from '../package.json' with { type: 'json' };
import embed from './embed.mjs';
import pruneDeclarations from './prune-declarations.mjs';

const root = path.join(import.meta.dirname, '..');
const dist = path.join(root, 'dist');
const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

async function compile(format, outDir) {
  const args = [tsc, '-p', `tsconfig.${format}.json`, '--outDir', path.join(outDir, format)];
  // Diagnostics go to stderr, because `npm pack --json` runs this script and owns stdout.
  const compiler = spawn(process.execPath, args, { cwd: root, stdio: ['ignore', 2, 2] });
  const [code] = await once(compiler, 'exit');
  if (code === 0) pruneDeclarations(path.join(outDir, format), manifest.exports);
  return code === 0;
}

function filesIn(folder) {
  return fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => path.relative(folder, path.join(entry.parentPath, entry.name)));
}

function replaceDist(outDir) {
  const built = new Set(filesIn(outDir));
  for (const file of built) {
    fs.mkdirSync(path.dirname(path.join(dist, file)), { recursive: true });
    fs.renameSync(path.join(outDir, file), path.join(dist, file));
  }
  for (const file of filesIn(dist)) {
    if (!built.has(file)) fs.rmSync(path.join(dist, file), { force: true });
  }
}

embed();
const outDir = fs.mkdtempSync(path.join(root, '.build-'));
try {
  const succeeded = await Promise.all([compile('esm', outDir), compile('cjs', outDir)]);
  if (succeeded.every(Boolean)) {
    fs.writeFileSync(path.join(outDir, 'cjs', 'package.json'), '{ "type": "commonjs" }\n');
    replaceDist(outDir);
  } else {
    process.exitCode = 1;
  }
} finally {
  fs.rmSync(outDir, { recursive: true, force: true });
}
