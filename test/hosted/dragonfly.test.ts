import { expect, test } from '@jest/globals';
import { link } from '../../lib/store/linker.js';

test('a script begins with the line that lets Dragonfly reach undeclared keys', () => {
  expect(link('store/publish', {})).toMatch(/^--!df flags=allow-undeclared-keys\n/);
});
