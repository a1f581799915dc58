import { resolve } from 'node:path';
import { isObject } from '../json/is-object.js';
import { serverName } from '../protocol/server-names.js';
import { ConfigError, Document, type Path } from './document.js';
import { EntryReader } from './entries.js';
import { isOwnEntry } from './own-entry.js';
import { RegistryReader } from './registry.js';
import { configFile, type FerrySettings, ferry, hostSandbox, inputs } from './schema.js';
import type { Target } from './target.js';
import { type Input, type VariableOptions, Variables } from './variables.js';

export interface LoadOptions extends VariableOptions {
  /** What to use of a registry's `server.json` that has both. Default: `remote`. */
  prefer?: 'remote' | 'package' | undefined;
  /** Where this gateway listens, such as `http://localhost:8080`. An entry that leads there is left out. */
  ownOrigins?: readonly string[] | undefined;
}

interface Named {
  /** As in URLs and merged names. */
  readonly name: string;
  /** As it is written. */
  readonly label: string;
  /** An error at this entry. */
  readonly fault: (what: string) => ConfigError;
}

/** `error` gives the file, line and key. `brief` is the same less the file's folder. */
export type Entry = Named & ({ readonly target: Target } | { readonly error: string; readonly brief: string });

export interface Config {
  readonly file: string;
  /** Less those that are disabled. */
  readonly entries: readonly Entry[];
  readonly settings: FerrySettings;
  readonly warnings: readonly string[];
  /** The file itself, and then each `envFile`. */
  readonly files: readonly string[];
  /** The inputs for want of which an entry is broken. */
  readonly missing: readonly Input[];
}

type Fields = Record<string, unknown>;

function entryOf(document: Document, label: string, path: Path, read: () => Target): Entry {
  const named: Named = { name: serverName(label), label, fault: (what) => document.error(path, what) };
  try {
    if (named.name === '') throw named.fault('a name needs a letter or a digit');
    return { ...named, target: read() };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return { ...named, error: error.message, brief: error.brief };
  }
}

function refuseCollisions(entries: readonly Entry[]): void {
  const labels = new Map<string, string>();
  for (const { name, label, fault } of entries) {
    const other = labels.get(name);
    if (other !== undefined) throw fault(`collides with "${other}": both would be served as "${name}"`);
    labels.set(name, label);
  }
}

/** Each entry that is not disabled. VS Code's settings.json has them under "mcp". */
function hostEntries(document: Document, top: Fields, base: Path): [label: string, raw: unknown, path: Path][] {
  const keys = ['mcpServers', 'servers'].filter((key) => key in top);
  if (keys.length === 0) throw document.error([], 'expected "mcpServers" or "servers", or a registry\'s server.json');
  return keys.flatMap((key) => {
    const servers = top[key];
    if (!isObject(servers)) throw document.error([...base, key], 'expected Object');
    return Object.entries(servers)
      .filter(([label, raw]) => label !== '//' && !(isObject(raw) && (raw.disabled === true || raw.enabled === false)))
      .map(([label, raw]): [string, unknown, Path] => [label, raw, [...base, key, label]]);
  });
}

/** Reads a host's config file, or a registry's. A fault in one entry is that entry's; any other throws UsageError. */
export function loadConfig(file: string, options: LoadOptions = {}): Config {
  const document = new Document(file);
  const root = document.value;
  if (!isObject(root)) throw document.error([], 'expected an object with "mcpServers" or "servers"');
  const nested = ['mcp', 'server'].find((key) => isObject(root[key]) && !root.mcpServers && !root.servers);
  const base = nested ? [nested] : [];
  const top = nested ? (root[nested] as Fields) : root;
  const known = Object.keys(configFile.entries);
  document.checkSpelling(top, known, base);
  if (nested && 'ferry' in top) throw document.error([...base, 'ferry'], 'belongs at the top of the file');

  const variables = new Variables(document, document.check(inputs, top.inputs ?? [], [...base, 'inputs']), options);
  if (Array.isArray(root.ferry)) throw document.error(['ferry'], 'expected Object');
  const settings = document.check(ferry, variables.expand(root.ferry ?? {}, ['ferry']), ['ferry']);
  const at = [...base, 'sandbox'];
  const rules = top.sandbox === undefined ? undefined : document.check(hostSandbox, top.sandbox, at);
  const reader = new EntryReader(document, variables, {
    cwd: variables.inProject || top.servers ? variables.workspace : undefined,
    sandbox: settings.sandbox,
    hostSandbox: variables.expand(rules, at),
  });

  reader.noteRestrictions(top, base);

  const isRegistry = typeof top.name === 'string' && (top.remotes ?? top.packages) !== undefined;
  const raws = isRegistry ? [] : hostEntries(document, top, base);
  if (rules && !raws.some(([, raw]) => isObject(raw) && ('sandboxEnabled' in raw || 'sandbox' in raw))) {
    throw document.error(at, 'applies to no server; set "sandboxEnabled" on entries, or use "ferry": { "sandbox" }');
  }
  const entries = raws.flatMap(([label, raw, path]) => {
    const entry = entryOf(document, label, path, () => reader.read(raw, path));
    if ('error' in entry || !isOwnEntry(entry.target, file, options.ownOrigins)) return entry;
    reader.warnings.push(entry.fault('is this gateway itself, and is left out').message);
    return [];
  });
  if (isRegistry) {
    const read = (): Target => {
      const target = new RegistryReader(document, variables).read(top, base, options.prefer ?? 'remote');
      return target.kind === 'command' ? { ...target, sandbox: reader.sandbox({}, base) } : target;
    };
    entries.push(entryOf(document, (top.name as string).split('/').pop() as string, base, read));
  }
  refuseCollisions(entries);
  const files = [resolve(file), ...reader.files];
  return { file, entries, settings, warnings: reader.warnings, files, missing: [...variables.missing.values()] };
}
