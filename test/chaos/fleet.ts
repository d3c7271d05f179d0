import path from 'node:path';
import { Child } from '../support/child.js';
import { clock } from './ledger.mjs';
import type { Network } from './network.js';

/** One process, from its start to its exit. */
export interface Life {
  number: number;
  /** Unset for a producer. */
  group: string | undefined;
  ledger: string;
  endedAt: number;
}

/** A place for one producer or consumer, with its own way to Redis. Faults replace its process. */
export class Seat {
  child!: Child;
  life!: Life;
  private isLeaving = false;

  constructor(
    readonly network: Network,
    readonly group: string | undefined,
    private readonly fleet: Fleet,
  ) {}

  async start(): Promise<void> {
    const { lives, folder, setup, surprises } = this.fleet;
    const number = lives.length;
    const ledger = path.join(folder, `${number}.ledger`);
    const life = { number, group: this.group, ledger, endedAt: Infinity };
    const script = new URL(this.group ? 'consumer.mjs' : 'producer.mjs', import.meta.url);
    const child = new Child(script, { ...setup, ...life, address: this.network.address });
    lives.push(life);
    [this.child, this.life, this.isLeaving] = [child, life, false];
    void child.exited.then((status) => {
      life.endedAt = clock();
      if (this.isLeaving && (status === 0 || status === 'SIGKILL')) return;
      surprises.push(`process ${number} exited with ${status}: ${child.stderr}`);
    });
    await child.ready;
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    this.isLeaving = true;
    await this.child.end(signal);
  }
}

export interface Fleet {
  folder: string;
  /** Given to every process. */
  setup: object;
  lives: Life[];
  /** Exits that no fault asked for. */
  surprises: string[];
}
