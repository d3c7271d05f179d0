// What ESLint cannot see one TypeScript file at a time: cycles under lib/, type-only imports
// included, and whether each Lua `require` names a file that exists and points the right way.
import fs from 'node:fs';
import path from 'node:path';
import { alg, Graph } from '@dagrejs/graphlib';
import ts from 'typescript';
import { findWrongWay, lib, MODES, modeOf } from './one-way-imports.mjs';

const files = fs
  .readdirSync(lib, { recursive: true })
  .map((file) => file.replaceAll(path.sep, '/'))
  .sort();
const problems = new Set();
const read = (file) => fs.readFileSync(path.join(lib, file), 'utf8');

function specifierOf(node) {
  if (ts.isImportTypeNode(node)) return node.argument.literal;
  if (node.expression?.kind === ts.SyntaxKind.ImportKeyword) return node.arguments[0];
  return node.moduleSpecifier;
}

// ts.preProcessFile would be shorter, but misses `export * as` and can be misled by a regex.
function importsOf(file) {
  const imported = [];
  function visit(node) {
    const name = specifierOf(node)?.text;
    if (name?.startsWith('.'))
      imported.push(path.posix.join(file, '..', name.replace(/\.js$/, '.ts')));
    ts.forEachChild(node, visit);
  }
  visit(ts.createSourceFile(file, read(file), ts.ScriptTarget.Latest));
  return imported;
}

/** The file behind a name, as lib/store/linker.ts links it. Constants come from TypeScript. */
function resolveLua(name, mode) {
  if (name === 'format') return 'wire/envelope.ts';
  if (name === 'layout') return 'wire/keys.ts';
  if (name === 'protocol') return 'store/protocol.ts';
  if (/^features\/[^/]+\/(tuple|keys)$/.test(name)) return name.replace(/\w+$/, 'index.ts');
  return `${name.replace(/^mode\//, `store/${mode}/`)}.lua`;
}

function requiresOf(file, mode) {
  const required = [];
  const code = read(file).replace(/^[ \t]*--.*/gm, '');
  for (const { 1: name, index } of code.matchAll(/\brequire(?:\('([^']+)'\)|\s*[('"[])/g)) {
    // The list of hooks is handed to the linker, so the file depends on no feature.
    if (name === 'features' || name === 'watched') continue;
    const report = (message) =>
      problems.add(`lib/${file}:${code.slice(0, index).split('\n').length}: ${message}`);
    if (name === undefined) {
      report("The linker knows only the form require('path').");
      continue;
    }
    const target = resolveLua(name, modeOf(file) ?? mode);
    const message = files.includes(target) ? findWrongWay(file, target) : `No file lib/${target}.`;
    if (message) report(`require('${name}'): ${message}`);
    required.push(target);
  }
  return required;
}

function checkCycles(extension, dependenciesOf) {
  const graph = new Graph();
  for (const file of files.filter((file) => file.endsWith(extension))) {
    for (const target of dependenciesOf(file)) graph.setEdge(file, target);
  }
  for (const cycle of alg.findCycles(graph)) {
    const edges = graph.edges().filter(({ v, w }) => cycle.includes(v) && cycle.includes(w));
    problems.add(['Cycle:', ...edges.map(({ v, w }) => `  lib/${v} -> lib/${w}`)].join('\n'));
  }
}

checkCycles('.ts', importsOf);
// A script is linked for one mode at a time.
for (const mode of MODES) checkCycles('.lua', (file) => requiresOf(file, mode));

for (const problem of problems) console.error(problem);
if (problems.size > 0) process.exitCode = 1;
