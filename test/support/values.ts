import { inspect } from 'node:util';
import { lastValueFrom, toArray } from 'rxjs';
import type { Observable } from 'rxjs';

export const range = (length: number) => Array.from({ length }, (_, index) => index);
export const valuesOf = <T>(source: Observable<T>) => lastValueFrom(source.pipe(toArray()));
export const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);
export const ascending = (numbers: number[]) => numbers.toSorted((left, right) => left - right);

/** What the promise rejects with. It throws if the promise resolves. */
export const failureOf = (work: Promise<unknown>): Promise<any> =>
  work.then(
    (value) =>
      Promise.reject(new Error(`Expected a failure, but got ${inspect(value, { depth: 0 })}`)),
    (error: unknown) => error,
  );

export const everything = (value: unknown) => inspect(value, { depth: null, showHidden: true });
