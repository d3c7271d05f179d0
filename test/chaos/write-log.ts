// Which writes Redis lost, by its own account: every AOF that any node has written.
import fs from 'node:fs';
import path from 'node:path';
import { aofOf } from '../support/aof.js';
import { nodesOf, type Shard } from './deployment.js';
import { findForgotten, type Losses } from './forgotten.js';

/** Loading a longer AOF would make every restart a long outage. */
const MAX_AOF_BYTES = 24 * 2 ** 20;

const marksKeyOf = ({ tag }: Shard) => `chaos:{${tag}}:marks`;

export class WriteLog {
  private readonly files = new Set<string>();
  private marks = 0;

  constructor(
    private readonly shards: Shard[],
    private readonly folder: string,
  ) {}

  /** Marks the shard's history so far, and keeps its present files from being deleted. */
  mark(shard: Shard): Promise<void> {
    return this.markBefore(shard, 'PING');
  }

  /** Redis runs a short pipeline without a break, so no write comes between mark and command. */
  async markBefore(shard: Shard, command: string): Promise<void> {
    for (const node of nodesOf(shard)) {
      const aof = aofOf(node);
      const link = path.join(this.folder, `${fs.statSync(aof).ino}.aof`);
      if (!this.files.has(link)) fs.linkSync(aof, link);
      this.files.add(link);
    }
    const pipeline = shard.primary.client.pipeline();
    pipeline.sadd(marksKeyOf(shard), `chaos-mark-${this.marks++}.`).call(command);
    for (const [error] of (await pipeline.exec())!) if (error) throw error;
  }

  rewrite(shard: Shard): Promise<void> {
    return this.markBefore(shard, 'BGREWRITEAOF');
  }

  async rewriteIfLong(shard: Shard): Promise<void> {
    const [size, base] = await Promise.all(
      ['aof_current_size', 'aof_base_size'].map((field) => shard.primary.info(field)),
    );
    if (Number(size) - Number(base) > MAX_AOF_BYTES) await this.rewrite(shard);
  }

  /** Keeps the end of an AOF that a fault has removed. */
  keepCutOff(bytes: Buffer): void {
    const file = path.join(this.folder, `cut-${this.files.size}.aof`);
    fs.writeFileSync(file, bytes);
    this.files.add(file);
  }

  /** For each lane, the ids whose writes Redis lost. Call it when the last fault is over. */
  async forgotten(): Promise<Losses> {
    const surviving: string[] = [];
    for (const shard of this.shards) {
      await this.mark(shard);
      surviving.push(...(await shard.primary.client.smembers(marksKeyOf(shard))));
    }
    const read = (file: string) =>
      fs.createReadStream(file, { encoding: 'latin1', highWaterMark: 2 ** 22 });
    return findForgotten([...this.files].map(read), new Set(surviving));
  }
}
