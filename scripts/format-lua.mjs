// Formats lib/**/*.lua, or with --check lists what is not formatted. StyLua's WebAssembly build
// needs no download at install, but has no command line and does not read stylua.toml itself.
import fs from 'node:fs';
import path from 'node:path';
import * as stylua from '@johnnymorganz/stylua';
import { parse } from 'smol-toml';

const ENUMS = {
  syntax: stylua.LuaVersion,
  indent_type: stylua.IndentType,
  quote_style: stylua.QuoteStyle,
  call_parentheses: stylua.CallParenType,
  collapse_simple_statement: stylua.CollapseSimpleStatement,
};

process.chdir(path.join(import.meta.dirname, '..'));
const settings = Object.entries(parse(fs.readFileSync('stylua.toml', 'utf8')));

function format(source) {
  // formatCode frees the Config that it is given.
  const config = stylua.Config.new();
  for (const [key, value] of settings) {
    config[key] = typeof value === 'string' ? ENUMS[key][value] : value;
  }
  return stylua.formatCode(source, config, undefined, stylua.OutputVerification.Full);
}

for (const name of fs.readdirSync('lib', { recursive: true })) {
  if (!name.endsWith('.lua')) continue;
  const file = path.join('lib', name);
  try {
    const source = fs.readFileSync(file, 'utf8');
    const formatted = format(source);
    if (formatted === source) continue;
    if (process.argv.includes('--check')) throw new Error('Not formatted. Run `npm run format`.');
    fs.writeFileSync(file, formatted);
  } catch (error) {
    console.error(`${file}: ${error.message ?? error}`);
    process.exitCode = 1;
  }
}
