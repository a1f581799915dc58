/** Every client scenario that needs no OAuth, through `connect`. */
import { describe, expect, test } from 'vitest';
import { fixture } from '../support/processes.js';
import { clientScenario, type Revision, required } from './run.js';

const scenariosOf = (revision: Revision): string[] =>
  [...required(revision, 'client'), 'json-schema-2020-12-preservation'].filter((name) => !name.startsWith('auth/'));

describe.each([
  ['2026-07-28', 'modern', scenariosOf('2026-07-28')],
  ['2025-11-25', 'legacy', scenariosOf('2025-11-25')],
  // A legacy client has no code for these, so the bridge does all that they check.
  ['2026-07-28', 'legacy', ['sep-2322-client-request-state', 'http-custom-headers', 'http-invalid-tool-headers']],
] as const)('%s, with a %s client on stdio', (revision, era, scenarios) => {
  // The suite times the reconnection in sse-retry, which a busy machine can delay.
  for (const scenario of scenarios)
    test(scenario, { retry: scenario === 'sse-retry' ? 4 : 0 }, async () => {
      const { failures } = await clientScenario(fixture('conformance-client'), scenario, revision, { CLIENT_ERA: era });
      expect(failures).toEqual([]);
    });
});
