import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import type { RedisMqAdminOptions, RedisMqPattern, RedisMqQueueRef } from '../core/admin-types.js';
import { RedisMqAdmin } from '../nest/admin.js';
import { readAuthorities } from './authorities.js';
import { connectionOf } from './connection.js';
import type { ConnectionFlags } from './connection.js';
import { Failure } from './failure.js';
import { json, plain, plainLines, withoutPasswords } from './text.js';

/** The process that the CLI runs in. */
export interface Host {
  stdin: Readable & { isTTY?: boolean };
  stdout: Writable & { isTTY?: boolean };
  stderr: Writable & { isTTY?: boolean };
  env: NodeJS.ProcessEnv;
  version: string;
  /** Takes over Ctrl-C, for a command that runs until it is stopped. */
  interrupted(): AbortSignal;
}

export interface GlobalFlags extends ConnectionFlags {
  prefix?: string;
  json?: boolean;
  timeout?: number;
}

/** What a command works with: the admin, and a terminal on which users' text does nothing. */
export class Session {
  private opened: RedisMqAdmin | undefined;
  private authorities: string[] | undefined;

  constructor(
    readonly host: Host,
    private readonly readFlags: () => GlobalFlags,
  ) {}

  get isJson(): boolean {
    return this.readFlags().json === true;
  }

  /** For an admin or a client. */
  get options(): RedisMqAdminOptions {
    const flags = this.readFlags();
    return {
      connection: connectionOf(flags, this.host.env, this.authorities),
      prefix: flags.prefix ?? this.host.env.REDIS_MQ_PREFIX,
      timeoutMs: flags.timeout,
      // At a terminal, a Redis that does not answer is likely a wrong address.
      startTimeoutMs: 0,
    };
  }

  get admin(): RedisMqAdmin {
    return (this.opened ??= new RedisMqAdmin(this.options));
  }

  /** Reads the files that the global flags name. */
  async prepare(): Promise<void> {
    const { ca } = this.readFlags();
    if (ca !== undefined) this.authorities = await readAuthorities(ca, this.host);
  }

  /** Writes a result to stdout: `value` with `--json`, and otherwise what `describe` gives. */
  async print(value: unknown, describe: () => string): Promise<void> {
    const { stdout } = this.host;
    const text = this.isJson ? json(value) : plainLines(describe());
    if (!stdout.write(`${text}\n`)) await once(stdout, 'drain');
  }

  /** Writes to stderr, so that stdout holds only results. */
  note(text: string): void {
    this.host.stderr.write(`${plainLines(withoutPasswords(text))}\n`);
  }

  /** Returns only if the user agrees. */
  async confirm(question: string, { yes }: { yes?: boolean }): Promise<void> {
    if (yes) return;
    const { stdin: input, stderr: output } = this.host;
    if (!input.isTTY) {
      throw new Failure('usage', `${question} There is no terminal to ask on, so add --yes.`);
    }
    const prompt = createInterface({ input, output });
    const answer = await new Promise<string>((resolve) => {
      prompt.once('close', () => resolve('')).question(`${plain(question)} [y/N] `, resolve);
    });
    prompt.close();
    if (!/^y(es)?$/i.test(answer.trim())) throw new Failure('failed', 'Nothing was changed.');
  }

  async close(): Promise<void> {
    await this.opened?.close();
  }
}

/** An object pattern is typed as JSON, with its keys in any order. */
export function patternOf(text: string): RedisMqPattern {
  try {
    return text.startsWith('{') ? (JSON.parse(text) as object) : text;
  } catch {
    return text;
  }
}

export const queueOf = (pattern: string, group: string): RedisMqQueueRef => ({
  pattern: patternOf(pattern),
  group,
});
