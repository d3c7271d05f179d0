import type { Rig } from './harness/rig.js';
import type { Figures } from './metrics.js';
import type { Scenario } from './scenario.js';
import type { SubjectName } from './subjects/index.js';

export type Workload = (rig: Rig) => Promise<Figures>;

export interface Case {
  name: string;
  title: string;
  workload: Workload;
  subjects: SubjectName[];
  scenario?: Scenario;
  /** A fixed number of messages, instead of one sized by the subject's speed. */
  messages?: number;
  minMessages?: number;
  /** A smaller first round of warm-up, for messages that are slow or large. */
  warmUpMessages?: number;
  /** The workload first runs unmeasured at half size, so that its own code paths are compiled. */
  rehearse?: boolean;
  /** Node runs at the lowest priority, so that little of its time shows in Redis's slow log. */
  favoursRedis?: boolean;
  /** The runs do not compete for the machine, so they share one wait. */
  runsAtOnce?: boolean;
}

export function rowId(caseName: string, subject: SubjectName): string {
  return `${caseName}/${subject}`;
}
