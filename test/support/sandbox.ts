import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

// Remembers the last process id it was sent, and cleans up when its stdin closes. That happens
// however the test process ends, which an exit handler cannot promise.
const WATCHDOG = `
  while read -r line; do pid=$line; done
  [ -z "$pid" ] || kill -s KILL -- "-$pid"
  rm -rf "$1"
`;

/** A temporary folder and one process at a time in it. Neither outlives the test process. */
export class Sandbox {
  readonly dir = fs.mkdtempSync(path.join(os.tmpdir(), 'redis-mq-test-'));
  private readonly watchdog = spawn('sh', ['-c', WATCHDOG, 'sh', this.dir], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });

  /** The process leads its own group, so that it can be killed together with its forks. */
  spawn(command: string, args: string[], env = {}): ChildProcessWithoutNullStreams {
    const child = spawn(command, args, {
      cwd: this.dir,
      detached: true,
      env: { ...process.env, ...env },
    });
    this.watchdog.stdin.write(`${child.pid ?? ''}\n`);
    child.once('exit', () => this.watchdog.stdin.write('\n'));
    return child;
  }

  empty({ keep }: { keep: RegExp }): void {
    for (const name of fs.readdirSync(this.dir)) {
      if (!keep.test(name)) fs.rmSync(path.join(this.dir, name), { recursive: true });
    }
  }

  /** Call once the process has exited. */
  async remove(): Promise<void> {
    this.watchdog.stdin.end();
    await once(this.watchdog, 'exit');
  }
}
