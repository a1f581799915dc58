import { describe, expect, test } from 'vitest';
import { fixture } from '../support/processes.js';
import { clientScenario, required } from './run.js';

const EXTENSIONS = ['auth/client-credentials-jwt', 'auth/client-credentials-basic', 'auth/dpop', 'auth/dpop-nonce'];

describe.each([
  ['2026-07-28', 32, EXTENSIONS],
  ['2025-11-25', 18, []],
] as const)('connect as a client of %s', (revision, count, extensions) => {
  const scenarios = required(revision, 'client');

  test(`the revision requires ${count} scenarios`, () => {
    expect(scenarios).toHaveLength(count);
  });

  for (const scenario of [...scenarios, ...extensions]) {
    // The suite times this one's reconnection, which a busy machine can make late.
    test(scenario, { retry: scenario === 'sse-retry' ? 4 : 0 }, async () => {
      const { failures } = await clientScenario(fixture('conformance-host'), scenario, revision);
      expect(failures).toEqual([]);
    });
  }
});
