/** The server requirements of both revisions, with an SDK server on stdio behind `serve`. docs/eras.md explains each miss. */
import { expect, test } from 'vitest';
import { fixture, serve } from '../support/processes.js';
import { type Revision, required, serverScenarios } from './run.js';

const TOTALS = { '2026-07-28': 37, '2025-11-25': 30 };

test.each<[Revision, string, string[]]>([
  ['2026-07-28', 'modern', []],
  ['2025-11-25', 'legacy', []],
  ['2025-11-25', 'modern', []],
  ['2026-07-28', 'legacy', ['input-required-result-basic-elicitation']],
])(
  '%s, with a child that speaks only the %s era',
  async (revision, era, misses) => {
    await using ferry = await serve([
      '--allow-client-roots',
      '--',
      ...fixture('sdk-server', `${era}-stdio`, 'conformance'),
    ]);
    const outcomes = await serverScenarios(ferry.url, revision);
    const scenarios = required(revision, 'server');
    const failed = scenarios.filter((name) => outcomes.get(name)?.failures.length !== 0);
    expect(scenarios).toHaveLength(TOTALS[revision]);
    expect(failed, failed.map((name) => `${name}: ${outcomes.get(name)?.failures}`).join('\n')).toEqual(misses);
  },
  300_000,
);
