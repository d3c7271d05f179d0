// Removes the declaration files that no entry point leads to, which would be a fifth of the package.
import fs from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

/** `folder` is one build. Its entry points are its own index, and those that `exports` names. */
export default function pruneDeclarations(folder, exports) {
  const entries = Object.keys(exports).filter((entry) => exports[entry].import);
  const reached = new Set(entries.map((entry) => path.join(folder, entry, 'index.d.ts')));
  // The set grows while it is walked.
  for (const file of reached) {
    for (const { fileName } of ts.preProcessFile(fs.readFileSync(file, 'utf8')).importedFiles) {
      if (fileName.startsWith('.'))
        reached.add(path.join(path.dirname(file), fileName.replace(/\.js$/, '.d.ts')));
    }
  }
  for (const name of fs.globSync('**/*.d.ts', { cwd: folder })) {
    if (!reached.has(path.join(folder, name))) fs.rmSync(path.join(folder, name));
  }
}
