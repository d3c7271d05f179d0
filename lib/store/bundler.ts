import type { Connections } from '../redis/connections.js';
import { translateReply } from '../redis/failures.js';
import type { Script } from './script.js';

interface Run {
  pattern: string;
  keys: string[];
  args: string[];
  resolve(reply: unknown): void;
  reject(error: unknown): void;
}

/** Makes one command of the runs of a script that are asked for together. Only where scripts span slots. */
export class Bundler {
  private readonly gathering = new Map<Script, Run[]>();

  constructor(private readonly connections: Connections) {}

  /** `script` is linked with `isBundled`, and gives a string. */
  run(script: Script, pattern: string, keys: string[], args: string[]): Promise<unknown> {
    const runs = this.gathering.get(script) ?? [];
    if (runs.length === 0) {
      this.gathering.set(script, runs);
      queueMicrotask(() => void this.send(script, runs));
    }
    return new Promise((resolve, reject) => runs.push({ pattern, keys, args, resolve, reject }));
  }

  private async send(script: Script, runs: readonly Run[]): Promise<void> {
    this.gathering.delete(script);
    const keys = runs.flatMap((run) => run.keys);
    const values = [...keys, runs.length, ...runs.flatMap((run) => run.args)];
    try {
      const link = this.connections.linkFor(keys[0] ?? '');
      const replies = await link.use((redis) => script.run(redis, keys.length, values));
      runs.forEach((run, index) => {
        const reply = (replies as unknown[])[index];
        if (Array.isArray(reply))
          run.reject(translateReply(String(reply), link.address, run.pattern));
        else run.resolve(reply);
      });
    } catch (error) {
      for (const run of runs) run.reject(error);
    }
  }
}
