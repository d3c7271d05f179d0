import { once } from 'node:events';
import readline from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { RedisMqHandlerOptions, RedisMqServerOptions } from 'nestjs-redis-mq';
import { Sandbox } from './sandbox.js';
import { Recorder } from './wait.js';

export interface ConsumerSetup {
  options?: RedisMqServerOptions;
  extras?: RedisMqHandlerOptions;
  /** How long each handler takes. */
  workMs?: number;
  /** Handlers never end. */
  hang?: boolean;
  /** The first handler blocks the event loop for this long. */
  stallMs?: number;
  isRequestHandler?: boolean;
  /** Each handler ends by emitting "next" on a new client, and does not wait for that. */
  emits?: boolean;
  hybrid?: boolean;
  /** Who handles signals: Nest's shutdown hooks unless this says otherwise. */
  signals?: 'nobody' | 'app' | 'signal-exit';
  /** Has the same host name and pid as every other such process. */
  container?: boolean;
}

export interface Report {
  event: 'ready' | 'start' | 'end' | 'fail' | 'abort' | 'destroyed' | 'closed' | 'signal';
  at: number;
  data?: any;
  id?: string;
  attempt?: number;
  code?: string;
}

/** A Node process that reports in JSON lines, and never outlives the test process. */
export class Child {
  /** Resolves with the exit code or signal, once all reports are in. */
  readonly exited: Promise<number | string>;
  /** Resolves at the "ready" report; rejects if the process exits by itself before. */
  readonly ready: Promise<unknown>;
  stderr = '';
  private readonly sandbox = new Sandbox();
  private readonly process;
  private readonly reports = new Map<string, Recorder<Report>>();
  private removed?: Promise<void>;

  constructor(script: URL, setup: object) {
    const args = [fileURLToPath(script), JSON.stringify(setup)];
    this.process = this.sandbox.spawn(process.execPath, args);
    this.process.stderr.on('data', (chunk) => (this.stderr += chunk));
    this.exited = once(this.process, 'close').then(([code, signal]) => code ?? signal);
    this.ready = new Promise((resolve, reject) => {
      readline.createInterface(this.process.stdout).on('line', (line) => {
        const report = JSON.parse(line) as Report;
        this.seen(report.event).push(report);
        if (report.event === 'ready') resolve(report);
      });
      void this.exited.then((status) =>
        typeof status === 'string'
          ? resolve(status)
          : reject(new Error(`The process exited with ${status}:\n${this.stderr}`)),
      );
    });
  }

  seen(event: Report['event']): Recorder<Report> {
    if (!this.reports.has(event)) this.reports.set(event, new Recorder());
    return this.reports.get(event)!;
  }

  /** The payloads of the reports of this kind so far. */
  payloads(event: Report['event']): any[] {
    return this.seen(event).items.map(({ data }) => data);
  }

  signal(signal: NodeJS.Signals): void {
    this.process.kill(signal);
  }

  /** Makes the process call `app.close()`, with no signal. */
  askToClose(): void {
    this.process.stdin.write('close\n');
  }

  async end(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | string> {
    this.signal(signal);
    const status = await this.exited;
    await (this.removed ??= this.sandbox.remove());
    return status;
  }
}
