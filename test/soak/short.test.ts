import { expect, test } from 'vitest';
import { soak } from './campaign.js';
import { FAULTS } from './faults.js';

test.skipIf(process.platform === 'win32')('a short fault campaign finds no problem', { timeout: 400_000 }, async () => {
  const { problems, counts } = await soak({ seed: 1, calls: 2000, faultEvery: 40, reapTime: 60_000 });
  expect(problems).toEqual([]);
  expect(Object.keys(counts)).toEqual(expect.arrayContaining(Object.keys(FAULTS)));
});
