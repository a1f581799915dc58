import { Option } from 'commander';
import type { EntryDefaults } from '../../api/config-sources.js';
import type { SandboxOptions } from '../../config/sandbox.js';
import { UsageError } from '../../protocol/errors.js';
import { splitName } from '../../protocol/server-names.js';
import { collect } from '../environment.js';
import type { ConfigFlags } from '../load-config.js';
import { type Feature, isUrl, type Plan } from '../plan.js';
import { type SettingFlags, settingsOf } from '../settings.js';

interface Flags extends ConfigFlags, SettingFlags {
  /** Absent for a command that does not go on serving. */
  watch?: boolean;
  tool?: string;
  store?: string;
  sandbox?: boolean;
  sandboxRead?: string[];
  sandboxWrite?: string[];
  sandboxHide?: string[];
  sandboxNetwork?: boolean;
  sandboxWrapper?: string[];
}

/** Any one of the options asks for a sandbox. */
export function sandboxOf(flags: Flags): SandboxOptions | undefined {
  const { sandboxRead: read, sandboxWrite: write, sandboxHide: hide, sandboxWrapper: wrapper } = flags;
  const sandbox = { read, write, hide, wrapper, network: flags.sandboxNetwork };
  return flags.sandbox || Object.values(sandbox).some(Boolean) ? sandbox : undefined;
}

/** The options that hold for every entry. Those that name credentials are refused, since each is for one server. */
export function defaultsOf({
  headers = {},
  headersFile,
  headersCommand,
  oauth,
  ...rest
}: Plan['target']): EntryDefaults {
  const { login, timeout, detach, profile, ...client } = oauth || {};
  if (
    [...Object.values(headers), headersFile, headersCommand, ...Object.values(client)].some(
      (value) => value !== undefined,
    )
  ) {
    throw new UsageError('With --config, headers and OAuth clients go on the entry that they are for, not in options');
  }
  return { ...rest, oauth: oauth && { login, timeout, detach, profile } };
}

/** Where `serve` will listen. */
function originsOf({ outlet }: Plan): string[] {
  if (!('port' in outlet)) return [];
  const { port = 8080, host = '127.0.0.1' } = outlet;
  const local = ['127.0.0.1', '0.0.0.0', '::', '::1', 'localhost'].includes(host);
  const hosts = local ? ['localhost', '127.0.0.1', '[::1]'] : [host];
  const urls = hosts.map((name) => `http://${name}:${port}`);
  return urls.filter((url) => URL.canParse(url)).map((url) => new URL(url).origin);
}

async function useFile(file: string, flags: Flags, plan: Plan): Promise<void> {
  if (plan.words.length > 0) throw new UsageError('Name one target: --config FILE, a URL, or -- and a command');
  const defaults = { ...defaultsOf(plan.target), sandbox: sandboxOf(flags) };
  const [{ loadAsking }, { fromConfig }] = await Promise.all([
    import('../load-config.js'),
    import('../../api/from-config.js'),
  ]);
  const { inputs } = await loadAsking(flags);
  const { prefer, watch = false, store, tool = '' } = flags;
  const only = splitName(tool)?.server;
  const source = fromConfig(file, {
    defaults,
    inputs,
    prefer,
    only,
    ownOrigins: originsOf(plan),
    watch,
    store,
    settings: settingsOf(flags),
  });
  // A reload that fails has logged why.
  if ('watch' in flags) process.on('SIGHUP', () => source.reload().catch(() => {}));
  plan.source = source;
}

async function confine(sandbox: SandboxOptions, plan: Plan): Promise<void> {
  const [command, ...args] = plan.words;
  if (command === undefined || isUrl(command)) throw new UsageError('A sandbox is for a command: put one after --');
  const { fromSandbox } = await import('../../api/from-sandbox.js');
  plan.source = fromSandbox(command, args, { ...plan.target, ...sandbox });
}

/** A config file as the target, and the sandbox. It comes last, since it uses what other features have put in the plan. */
export const config: Feature<Flags> = {
  options(command) {
    command
      .optionsGroup('Config file:')
      .option('--config <file>', "a host's config file or a registry's server.json, as JSON or YAML")
      .addOption(
        new Option('--prefer <kind>', 'what to use of a server.json (default: remote)').choices(['remote', 'package']),
      );
    if (['serve', 'connect'].includes(command.name())) {
      command.option('--no-watch', 'reload it on SIGHUP only, not when it changes');
    }
    command
      .optionsGroup('Sandbox (any of these turns it on):')
      .option('--sandbox', "confine a command to the system's programs, with no network")
      .option('--sandbox-read <path>', 'a path that it may read; repeatable', collect)
      .option('--sandbox-write <path>', 'a path that it may read and write; repeatable', collect)
      .option('--sandbox-hide <path>', 'a path within those that it may not see; repeatable', collect)
      .option('--sandbox-network', 'let it use the network')
      .option(
        '--sandbox-wrapper <word>',
        'a command that confines it, in place of bubblewrap; once for each word',
        collect,
      );
  },
  async apply(flags, plan) {
    const sandbox = sandboxOf(flags);
    if (flags.config !== undefined) await useFile(flags.config, flags, plan);
    else if (sandbox) await confine(sandbox, plan);
  },
};

/** The same options, for a command that reads the file's entries by itself. */
export const configOptions: Feature<Flags> = {
  options: config.options,
  apply: (flags, plan) => (flags.config === undefined ? config.apply(flags, plan) : undefined),
};
