/** Runs scenarios of @modelcontextprotocol/conformance, and gives each one's result. */
import { readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parse } from 'yaml';
import { type Env, folder, Running } from '../support/processes.js';

const SUITE = resolve('node_modules/@modelcontextprotocol/conformance');
const PRELOAD = pathToFileURL(resolve('build/test/conformance/node20.js')).href;
/** Only stops a hang. */
const TIMEOUT = '90000';

export type Revision = '2026-07-28' | '2025-11-25';

export interface Check {
  id: string;
  status: 'SUCCESS' | 'FAILURE' | 'WARNING' | 'INFO' | 'SKIPPED';
  description: string;
  errorMessage?: string;
}

export interface Outcome {
  readonly checks: readonly Check[];
  /** Why the scenario did not pass, one line a reason. Empty if it passed. */
  readonly failures: readonly string[];
}

/** The scenarios that a revision requires of a role. */
export function required(revision: Revision, role: 'server' | 'client'): string[] {
  return parse(readFileSync(join(SUITE, 'requirements', `${revision}.yaml`), 'utf8'))[role];
}

/** The suite saves each scenario's checks in a folder named for it and the time. */
async function suite(args: readonly string[], env?: Env): Promise<{ ran: Running; saved: Map<string, Check[]> }> {
  using output = folder();
  const program = [process.execPath, '--import', PRELOAD, join(SUITE, 'dist/index.js')];
  const ran = new Running([...program, ...args, '--timeout', TIMEOUT, '--output-dir', output.path], env);
  await ran.exited;
  const saved = new Map<string, Check[]>();
  for (const file of readdirSync(output.path, { recursive: true, encoding: 'utf8' })) {
    if (basename(file) !== 'checks.json') continue;
    const name = dirname(file).replace(/-\d{4}-\d\d-\d\dT[\d-]+Z$/, '');
    saved.set(name, JSON.parse(readFileSync(join(output.path, file), 'utf8')));
  }
  return { ran, saved };
}

function outcome(checks: readonly Check[] | undefined, ran: Running, failing: readonly Check['status'][]): Outcome {
  if (!checks) return { checks: [], failures: [`It did not run: ${ran.stderr.slice(-2000)}`] };
  const failures = checks
    .filter((check) => failing.includes(check.status))
    .map((check) => `${check.id}: ${check.errorMessage ?? check.description}`);
  if (failures.length === 0 && !checks.some((check) => check.status === 'SUCCESS')) failures.push('No check passed');
  return { checks, failures };
}

/** Runs all that a revision names against a server, scored or not, in one process. Gives the outcomes by scenario. */
export async function serverScenarios(url: string, revision: Revision): Promise<Map<string, Outcome>> {
  const { ran, saved } = await suite(['server', '--url', url, '--requirements', revision]);
  const names = new Set([
    ...required(revision, 'server'),
    ...[...saved.keys()].map((key) => key.slice('server-'.length)),
  ]);
  return new Map([...names].map((name) => [name, outcome(saved.get(`server-${name}`), ran, ['FAILURE'])]));
}

/** Runs one scenario against a server. */
export async function serverScenario(url: string, scenario: string, revision: Revision): Promise<Outcome> {
  const { ran, saved } = await suite([
    'server',
    '--url',
    url,
    '--scenario',
    scenario,
    '--spec-version',
    revision,
    '--force',
  ]);
  return outcome(saved.get(`server-${scenario}`), ran, ['FAILURE']);
}

/**
 * Runs one scenario against a client. `command` gets the server's URL as its last argument, and the variables
 * MCP_CONFORMANCE_SCENARIO, MCP_CONFORMANCE_PROTOCOL_VERSION and MCP_CONFORMANCE_CONTEXT beside `env`.
 * As in the suite itself, a warning fails a client, and so does an exit status that the scenario does not expect.
 */
export async function clientScenario(
  command: readonly string[],
  scenario: string,
  revision: Revision,
  env?: Env,
): Promise<Outcome> {
  // The suite gives the command to a shell.
  const line = command.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ');
  const args = ['client', '--command', line, '--scenario', scenario, '--spec-version', revision, '--force'];
  const { ran, saved } = await suite(args, env);
  const { checks, failures } = outcome(saved.get(scenario), ran, ['FAILURE', 'WARNING']);
  if ((await ran.exited) === 0) return { checks, failures };
  const exit = /Client (?:exited|timed out)[\s\S]*?(?=Results saved)/.exec(ran.stderr)?.[0];
  return { checks, failures: [...failures, exit ?? 'The suite failed the scenario'] };
}
