import { type Config, type Entry, type LoadOptions, loadConfig } from '../config/load.js';
import { commandLine } from '../config/sandbox.js';
import { type CommandTarget, leavesOf, type UrlTarget } from '../config/target.js';
import { emptyReport } from '../probe/examination.js';
import type { ProbeReport } from '../probe/report.js';
import { newFinding } from '../probe/rules.js';
import { UsageError } from '../protocol/errors.js';
import { type EntryDefaults, oauthOf, sandboxFor } from './config-sources.js';
import { checkProbeOptions, type ProbeOptions, probe } from './probe.js';

/** Each start of a server takes memory, and slows the others. */
const AT_ONCE = 8;

export interface ProbeConfigOptions extends ProbeOptions, LoadOptions {
  /** For every entry that does not say otherwise. */
  defaults?: EntryDefaults | undefined;
}

/** What `probe` found out about each entry of a config file. */
export interface ConfigReport {
  /** The version of this format. */
  format: 1;
  /** False if any server has a fault. */
  ok: boolean;
  servers: (ProbeReport & { name: string })[];
  /** What is doubtful in the file itself. */
  warnings: string[];
}

type Leaf = CommandTarget | UrlTarget;

function badEntry(name: string, reason: string): ProbeReport {
  return { ...emptyReport(name), ok: false, findings: [{ ...newFinding('bad-entry'), evidence: [reason] }] };
}

async function probeLeaf(
  leaf: Leaf,
  files: Config['files'],
  { defaults = {}, ...options }: ProbeConfigOptions,
): Promise<ProbeReport> {
  if (leaf.kind === 'url') {
    const { url, headers, headersHelper: headersCommand } = leaf;
    return probe(
      { ...defaults, ...leaf.options, url, headers, headersCommand, oauth: oauthOf(leaf, defaults) },
      options,
    );
  }
  const { env, cwd = defaults.cwd } = leaf;
  if (leaf.callerEnv?.length) {
    return {
      ...emptyReport(leaf.command),
      notes: ['Not checked: it is started with variables that each caller brings'],
    };
  }
  const [command, ...args] = commandLine({ ...leaf, cwd, sandbox: sandboxFor(leaf, defaults, files) });
  return { ...(await probe({ command, args, cwd, env, inheritEnv: false }, options)), target: leaf.command };
}

/** Probes each entry of a config file, side by side. A broken entry is a fault; a broken file rejects with UsageError. */
export async function probeConfig(file: string, options: ProbeConfigOptions = {}): Promise<ConfigReport> {
  checkProbeOptions(options);
  const { entries, files, warnings } = loadConfig(file, options);
  const jobs = entries.flatMap((entry): [string, Leaf | string, Entry][] =>
    'target' in entry
      ? leavesOf(entry.name, entry.target).map((leaf) => [...leaf, entry])
      : [[entry.name || entry.label, entry.error, entry]],
  );
  if (jobs.length === 0) throw new UsageError(`${file} has no server that is enabled`);
  const servers: ConfigReport['servers'] = [];
  const queue = jobs.entries();
  const work = async (): Promise<void> => {
    for (const [index, [name, leaf, { fault }]] of queue) {
      const onStep = (step: string): void => options.onStep?.(`${name}: ${step}`);
      try {
        servers[index] = {
          name,
          ...(typeof leaf === 'string' ? badEntry(name, leaf) : await probeLeaf(leaf, files, { ...options, onStep })),
        };
      } catch (error) {
        if (!(error instanceof UsageError)) throw error;
        servers[index] = { name, ...badEntry(name, fault(error.message).message) };
      }
    }
  };
  // Each worker has ended its server before this rejects.
  for (const done of await Promise.allSettled(Array.from({ length: AT_ONCE }, work))) {
    if (done.status === 'rejected') throw done.reason;
  }
  return { format: 1, ok: servers.every(({ ok }) => ok), servers, warnings: [...warnings] };
}
