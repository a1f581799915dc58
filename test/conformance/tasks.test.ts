import { afterAll, beforeAll, describe, test } from 'vitest';
import { fixture, type Listening, serve } from '../support/processes.js';
import { serverScenario } from './run.js';

/** `tasks-status-notifications` is left out: the suite skips it for every server. */
const SCENARIOS = [
  'tasks-lifecycle',
  'tasks-capability-negotiation',
  'tasks-wire-fields',
  'tasks-request-state-removal',
  'tasks-mrtr-input',
  'tasks-request-headers',
  'tasks-dispatch-and-envelope',
  'tasks-mrtr-composition',
];

describe.each([
  // A server that has never heard of tasks has no tool that requires one.
  { era: 'legacy', title: 'that is merely slow', scenarios: SCENARIOS },
  { era: 'modern', title: 'that makes its own tasks', scenarios: [...SCENARIOS, 'tasks-required-task-error'] },
])('serve, in front of a $era server $title', ({ era, scenarios }) => {
  let ferry: Listening;
  beforeAll(async () => {
    ferry = await serve(['--task-after', era === 'legacy' ? '700ms' : '20s', '--', ...fixture('jobs', era)]);
  });
  afterAll(() => ferry[Symbol.asyncDispose]());

  test.for(scenarios)('%s', async (name, { expect }) => {
    expect((await serverScenario(ferry.url, name, '2026-07-28')).failures).toEqual([]);
  });
});
