import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const TIMEOUT_MS = 900_000;

// `npm run` describes the checkout in these, and puts its tools on PATH. A user's shell has neither.
const userEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(npm_(package|lifecycle|config_local_prefix)|NODE_PATH|INIT_CWD)/.test(name),
    ),
  ),
  PATH: (process.env.PATH ?? '')
    .split(':')
    .filter((folder) => !folder.endsWith('node_modules/.bin'))
    .join(':'),
};

export interface RunOptions {
  cwd: string;
  env?: Record<string, string>;
}

/** Gives the command's stdout. If it fails, the error holds all of its output. */
export async function run([command, ...args]: string[], { cwd, env }: RunOptions) {
  const options = { cwd, env: { ...userEnv, ...env }, timeout: TIMEOUT_MS };
  try {
    return (await promisify(execFile)(command!, args, options)).stdout;
  } catch (error: any) {
    error.message += error.stdout;
    throw Object.assign(error, { stdout: undefined, stderr: undefined });
  }
}

export const NPM_INSTALL = [
  'npm',
  'install',
  '--no-audit',
  '--no-fund',
  '--prefer-offline',
  '--loglevel=error',
];
