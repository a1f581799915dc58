/** The client scenarios that need OAuth. client.test.ts has the rest of those that a revision requires. */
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

  test.concurrent.for([...scenarios.filter((name) => name.startsWith('auth/')), ...extensions])(
    '%s',
    async (scenario, { expect }) => {
      const { failures } = await clientScenario(fixture('conformance-host'), scenario, revision);
      expect(failures).toEqual([]);
    },
  );
});
