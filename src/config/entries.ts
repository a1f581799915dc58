import { existsSync } from 'node:fs';
import { isObject } from '../json/is-object.js';
import { describe } from '../protocol/errors.js';
import { type Document, type Path, readText } from './document.js';
import { parseEnvFile } from './env-file.js';
import type { SandboxOptions } from './sandbox.js';
import { entry, type HostSandbox, type SandboxEntry, type ServerEntry, server } from './schema.js';
import type { CommandTarget, Target, TargetOptions, UrlTarget } from './target.js';
import type { Variables } from './variables.js';

type Scalar = string | number | boolean;

const RESTRICTIONS = ['policy', 'limits', 'disabledTools', 'excludeTools', 'includeTools', 'allowedTools'];

/** What the top of a file says for all its entries. */
export interface Defaults {
  /** For a command with no `cwd`. */
  readonly cwd: string | undefined;
  /** `ferry.sandbox` */
  readonly sandbox: SandboxEntry | undefined;
  /** VS Code's `sandbox`. */
  readonly hostSandbox: HostSandbox | undefined;
}

function optionsOf({
  isolate,
  allowClientRoots,
  maxChildren,
  childIdle,
  spare,
  allowHttp,
}: ServerEntry): TargetOptions {
  const all = Object.entries({ isolate, allowClientRoots, maxChildren, childIdle, spare, allowHttp });
  return Object.fromEntries(all.filter(([, value]) => value !== undefined));
}

function isHostForm(sandbox: SandboxEntry | undefined): sandbox is HostSandbox {
  return typeof sandbox === 'object' && ('filesystem' in sandbox || typeof sandbox.network === 'object');
}

/** Makes Targets of the entries of a host's file. Each method throws ConfigError. */
export class EntryReader {
  readonly warnings: string[] = [];
  /** The other files that entries name. */
  readonly files = new Set<string>();

  constructor(
    private readonly document: Document,
    private readonly variables: Variables,
    private readonly defaults: Defaults,
  ) {}

  read(raw: unknown, path: Path): Target {
    this.checkKeys(raw, Object.keys(entry.entries), path);
    const { route, ...own } = this.document.check(entry, raw, path);
    if (!route) return this.server(own, path);
    const rawRoute = raw.route as { to: Record<string, unknown> };
    const beside = ['command', 'url', 'urls', 'serverUrl', 'httpUrl'].find((key) => key in own);
    if (beside) throw this.document.error([...path, beside], 'cannot stand beside "route"; put it under "to"');
    const values = Object.keys(route.to);
    if (values.length === 0) throw this.document.error([...path, 'route', 'to'], 'must not be empty');
    const { param, argument, default: fallback } = this.variables.expand({ ...route, to: {} }, [...path, 'route']);
    if (fallback !== undefined && !values.includes(fallback)) {
      throw this.document.error([...path, 'route', 'default'], `must be one of ${values.join(', ')}`);
    }
    const shared = this.variables.expand(own, path);
    const to = Object.entries(route.to).map(([value, destination]) => {
      const at = [...path, 'route', 'to', value];
      this.checkKeys(rawRoute.to[value], Object.keys(server.entries), at);
      return [value, this.server(destination, at, shared)];
    });
    return { kind: 'route', param, argument, default: fallback, to: Object.fromEntries(to) };
  }

  private checkKeys(raw: unknown, known: string[], path: Path): asserts raw is Record<string, unknown> {
    if (!isObject(raw)) throw this.document.error(path, 'expected Object');
    this.document.checkSpelling(raw, known, path);
    if ('ferry' in raw) throw this.document.error([...path, 'ferry'], 'belongs at the top of the file');
    this.noteRestrictions(raw, path);
  }

  /** Another host's key is ignored, but its author must not think that it restricts anything here. */
  noteRestrictions(object: Record<string, unknown>, path: Path): void {
    for (const key of RESTRICTIONS.filter((name) => Object.keys(object[name] ?? {}).length > 0)) {
      const what = `is ignored; use "${key === 'limits' ? key : 'policy'}" under "ferry", at the top of the file`;
      this.warnings.push(this.document.error([...path, key], what).message);
    }
  }

  /** `shared` is what stands beside a route, for each of its destinations. */
  private server(given: ServerEntry, path: Path, shared: ServerEntry = {}): Target {
    const own = { ...shared, ...this.variables.expand(given, path) };
    const urls = [own.url, own.serverUrl, own.httpUrl, own.urls].filter((url) => url !== undefined);
    if (urls.length + (own.command ? 1 : 0) !== 1) {
      throw this.document.error(path, 'needs exactly one of "command", "url", "urls" and "route"');
    }
    if (own.command) return this.command(own.command, own, path);
    if (own.sandboxEnabled ?? own.sandbox) {
      throw this.document.error([...path, 'sandbox'], 'only a command can be put in a sandbox, not a URL');
    }
    const to = urls.flat().map((url): UrlTarget => {
      const { headersHelper, oauth, healthInterval } = own;
      const headers = this.table(own.headers, [...path, 'headers']);
      return { kind: 'url', url: url.trim(), headers, headersHelper, oauth, healthInterval, options: optionsOf(own) };
    });
    return own.urls ? { kind: 'balance', to } : (to[0] as UrlTarget);
  }

  private command(command: string, own: ServerEntry, path: Path): CommandTarget {
    return {
      kind: 'command',
      command,
      args: (own.args ?? []).map((arg, index) => this.text(arg, [...path, 'args', index])),
      env: { ...this.envFile(own.envFile, [...path, 'envFile']), ...this.table(own.env, [...path, 'env']) },
      cwd: own.cwd ? this.variables.path(own.cwd) : this.defaults.cwd,
      callerEnv: own.callerEnv,
      sandbox: this.sandbox(own, [...path, 'sandbox']),
      options: optionsOf(own),
    };
  }

  private text(value: Scalar, path: Path): string {
    if (typeof value !== 'string') return this.document.spelling(path, value);
    if (value.includes('\0')) throw this.document.error(path, 'must not hold a NUL character');
    return value;
  }

  private table(values: Record<string, Scalar | null> | null | undefined, path: Path): Record<string, string> {
    const set = Object.entries(values ?? {}).filter((pair): pair is [string, Scalar] => pair[1] !== null);
    return Object.fromEntries(set.map(([name, value]) => [name, this.text(value, [...path, name])]));
  }

  private envFile(given: string | undefined, path: Path): Record<string, string> {
    if (given === undefined) return {};
    const file = this.variables.path(given);
    this.files.add(file);
    // Projects name a .env that is left out of version control.
    if (!existsSync(file)) {
      this.warnings.push(this.document.error(path, `${file} does not exist`).message);
      return {};
    }
    try {
      return parseEnvFile(readText(file));
    } catch (error) {
      throw this.document.error(path, describe(error).replace(file, 'the file'));
    }
  }

  sandbox({ sandbox: own, sandboxEnabled }: ServerEntry, path: Path): SandboxOptions | undefined {
    const { defaults, variables } = this;
    const paths = (given: readonly string[] | undefined): string[] | undefined =>
      given?.map((to) => variables.path(to));
    const asked = sandboxEnabled === false && isHostForm(own) ? undefined : own;
    if (isHostForm(asked) || (sandboxEnabled && typeof asked !== 'object')) {
      const rules = [defaults.hostSandbox, isHostForm(asked) ? asked : undefined];
      if (rules.some((rule) => rule?.network?.allowedDomains?.length)) {
        const what = 'a sandbox cannot allow some hosts and not others; use "network": true or false, or a "wrapper"';
        throw this.document.error([...path, 'network', 'allowedDomains'], what);
      }
      const all = (key: keyof NonNullable<HostSandbox['filesystem']>): string[] => {
        const given = rules.flatMap((rule) => rule?.filesystem?.[key] ?? []);
        if (!given.some((to) => /[*?[]/.test(to))) return paths(given) as string[];
        throw this.document.error([...path, 'filesystem', key], 'takes paths, not patterns');
      };
      // In VS Code's form, whatever is not denied can be read.
      const read = ['/', variables.workspace, ...all('allowRead')];
      return { read, write: all('allowWrite'), hide: all('denyRead'), readOnly: all('denyWrite') };
    }
    const chosen = (asked ?? defaults.sandbox) as SandboxOptions | boolean | undefined;
    if (typeof chosen !== 'object') return chosen ? {} : undefined;
    return { ...chosen, read: paths(chosen.read), write: paths(chosen.write), hide: paths(chosen.hide) };
  }
}
