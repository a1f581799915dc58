/** A registry's `server.json`: one server, as a remote or as a package. */
import * as v from 'valibot';
import type { Document, Path } from './document.js';
import type { CommandTarget, Target, UrlTarget } from './target.js';
import type { Variables } from './variables.js';

const inputEntries = {
  description: v.optional(v.string()),
  value: v.optional(v.string()),
  default: v.optional(v.string()),
  isRequired: v.optional(v.boolean()),
  isSecret: v.optional(v.boolean()),
};
const variables = v.optional(v.record(v.string(), v.object(inputEntries)));
const named = v.optional(v.array(v.object({ ...inputEntries, variables, name: v.string() })), []);
const argument = v.object({
  ...inputEntries,
  variables,
  type: v.picklist(['positional', 'named']),
  name: v.optional(v.string()),
  valueHint: v.optional(v.string()),
});
const remote = v.object({ url: v.string(), variables, headers: named });
const packaged = v.object({
  registryType: v.picklist(['npm', 'pypi', 'oci']),
  registryBaseUrl: v.optional(v.string()),
  identifier: v.pipe(v.string(), v.regex(/^[@\w]\S*$/, 'is not the name of a package')),
  version: v.optional(v.string()),
  transport: v.optional(v.object({ type: v.literal('stdio') })),
  runtimeArguments: v.optional(v.array(argument), []),
  packageArguments: v.optional(v.array(argument), []),
  environmentVariables: named,
});
const serverJson = v.object({
  remotes: v.optional(v.array(v.unknown()), []),
  packages: v.optional(v.array(v.unknown()), []),
});

type Package = v.InferOutput<typeof packaged>;
type Field = Omit<v.InferOutput<typeof argument>, 'type'>;

/** The user's own settings for npm and uv may name a mirror of these. */
const DEFAULT_REGISTRY = /^https:\/\/(?:[\w.]+\.)?(?:npmjs\.org|pypi\.org)\/?$/;

function runner(of: Package, runtime: string[], env: Record<string, string>): [string, ...string[]] {
  const { registryType, identifier, version, registryBaseUrl: base } = of;
  const from = (flag: string): string[] => (base && !DEFAULT_REGISTRY.test(base) ? [`${flag}=${base}`] : []);
  const pinned = version ? `${identifier}@${version}` : identifier;
  if (registryType === 'npm') return ['npx', '-y', ...from('--registry'), ...runtime, pinned];
  if (registryType === 'pypi') return ['uvx', ...from('--default-index'), ...runtime, pinned];
  const tagged = !version || /[:@][^/]*$/.test(identifier) ? identifier : `${identifier}:${version}`;
  const image = base && !/^[^/]+[.:][^/]*\//.test(tagged) ? `${base.replace(/^\w+:\/\/|\/$/g, '')}/${tagged}` : tagged;
  // Values stay off the command line, which other users can see.
  return ['docker', 'run', '-i', '--rm', ...Object.keys(env).flatMap((name) => ['-e', name]), ...runtime, image];
}

/** Each method throws ConfigError. */
export class RegistryReader {
  constructor(
    private readonly document: Document,
    private readonly variables: Variables,
  ) {}

  read(raw: unknown, path: Path, prefer: 'remote' | 'package'): Target {
    const { remotes, packages } = this.document.check(serverJson, raw, path);
    if (remotes.length > 0 && (prefer === 'remote' || packages.length === 0)) {
      return this.remote(remotes[0], [...path, 'remotes', 0]);
    }
    if (packages.length === 0) throw this.document.error(path, 'has neither a remote nor a package');
    const usable = packages.findIndex((candidate) => v.is(packaged, candidate));
    const index = Math.max(usable, 0);
    return this.package(packages[index], [...path, 'packages', index]);
  }

  private remote(raw: unknown, path: Path): UrlTarget {
    const { url, variables, headers } = this.document.check(remote, raw, path);
    return {
      kind: 'url',
      url: this.value('url', { value: url, variables, isRequired: true }, [...path, 'url']) as string,
      headers: this.table(headers, [...path, 'headers']),
      options: {},
    };
  }

  private package(raw: unknown, path: Path): CommandTarget {
    const given = this.document.check(packaged, raw, path);
    const words = (key: 'runtimeArguments' | 'packageArguments'): string[] =>
      given[key].flatMap((field, index) => {
        const id = (field.name ?? field.valueHint ?? `argument-${index + 1}`).replace(/^-+/, '');
        const value = this.value(id, field, [...path, key, index]);
        if (value === undefined) return [];
        return field.type === 'named' && field.name ? [field.name, value] : [value];
      });
    const env = this.table(given.environmentVariables, [...path, 'environmentVariables']);
    const [command, ...args] = runner(given, words('runtimeArguments'), env);
    return {
      kind: 'command',
      command,
      args: [...args, ...words('packageArguments')],
      env,
      cwd: undefined,
      options: {},
    };
  }

  private table(fields: readonly (Field & { name: string })[], path: Path): Record<string, string> {
    const pairs = fields.map((field, index) => [field.name, this.value(field.name, field, [...path, index])]);
    return Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
  }

  /** Undefined if it is optional and has no value. */
  private value(id: string, field: Field, path: Path): string | undefined {
    const { description, isSecret: password, isRequired = false, variables = {} } = field;
    if (field.value === undefined) {
      // A stranger's file must not be able to name a variable of ours and have it sent to a remote.
      const byName = !path.includes('remotes');
      const given = this.variables.input({ id, description, password, default: field.default }, isRequired, byName);
      if (given === undefined && isRequired) throw this.document.error(path, this.variables.notGiven(id));
      return given;
    }
    let whole = true;
    const filled = field.value.replace(/\{([^{}]+)\}/g, (literal, name: string) => {
      const variable = Object.hasOwn(variables, name) ? variables[name] : undefined;
      const value = variable
        ? this.value(name, { ...variable, isRequired: isRequired || variable.isRequired }, path)
        : literal;
      whole &&= value !== undefined;
      return value ?? '';
    });
    return whole ? filled : undefined;
  }
}
