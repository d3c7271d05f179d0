import { fork } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { type BirpcReturn, createBirpc } from 'birpc';
import type { ConsumerApi } from '../roles/consumer.js';
import type { ProducerApi } from '../roles/producer.js';
import type { SubjectName } from '../subjects/index.js';
import { COMPILED } from './compile.js';

interface Roles {
  producer: ProducerApi;
  consumer: ConsumerApi;
}

export type Role = keyof Roles;
export type Remote<R extends Role> = BirpcReturn<Roles[R]>;

export interface Child<R extends Role> {
  remote: Remote<R>;
  ready: Promise<unknown>;
  /** Sends SIGKILL. */
  kill(): Promise<unknown>;
}

const CALL_TIMEOUT_MS = 300_000;

export function startChild<R extends Role>(
  role: R,
  subject: SubjectName,
  niceness: number,
): Child<R> {
  const child = fork(path.join(COMPILED, 'roles', `${role}.js`), [subject], {
    // Set before Node starts its threads, which each have a priority of their own.
    execPath: 'nice',
    execArgv: ['-n', String(niceness), process.execPath],
    // Unlike JSON, this carries errors.
    serialization: 'advanced',
  });
  const remote = createBirpc<Roles[R]>(
    {},
    {
      post: (data) => child.send(data),
      on: (listener) => child.on('message', (data) => data !== 'ready' && listener(data)),
      timeout: CALL_TIMEOUT_MS,
    },
  );
  const exited = once(child, 'exit').then(([code, signal]) => {
    const error = new Error(`The ${role} process ended with ${signal ?? `exit code ${code}`}`);
    remote.$close(error);
    return error;
  });
  return {
    remote,
    ready: Promise.race([once(child, 'message'), exited.then((error) => Promise.reject(error))]),
    kill() {
      child.kill('SIGKILL');
      return exited;
    },
  };
}
