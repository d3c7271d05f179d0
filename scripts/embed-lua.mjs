// Turns lib/**/*.lua into one TypeScript module, so that the package reads no files at run time
// and works the same as ESM, as CommonJS and inside a bundle.
import fs from 'node:fs';
import path from 'node:path';
import writeGenerated from './write-generated.mjs';

const lib = path.join(import.meta.dirname, '..', 'lib');
const target = path.join(lib, 'store', 'lua.generated.ts');
const COMMENT_OR_INDENT = /^\s*--.*\r?\n|^[ \t]+/gm;

const codeOf = (file) =>
  fs.readFileSync(path.join(lib, file), 'utf8').replace(COMMENT_OR_INDENT, '');

export default function embedLua() {
  fs.mkdirSync(path.dirname(target), { recursive: true });
  const scripts = fs
    .readdirSync(lib, { recursive: true })
    .filter((file) => file.endsWith('.lua'))
    .map((file) => file.replaceAll(path.sep, '/'))
    .sort()
    .map((file) => [file.slice(0, -'.lua'.length), codeOf(file)]);
  const source =
    '// Generated from the .lua files under lib/ by scripts/embed-lua.mjs. Do not edit.\n' +
    `export const LUA: Record<string, string> = ${JSON.stringify(Object.fromEntries(scripts), null, 2)};\n`;

  writeGenerated(target, source);
}

if (process.argv[1] === import.meta.filename) embedLua();
