/** Gives a stream id, or a list element's ref, a number that rises in publish order. */
export const rankOf = (id: string): bigint =>
  id.split('-').reduce((sum, part) => (sum << 64n) + BigInt(part), 0n);
