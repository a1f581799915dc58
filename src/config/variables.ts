import { homedir } from 'node:os';
import { basename, dirname, resolve, sep } from 'node:path';
import { isObject } from '../json/is-object.js';
import { childEnvironment } from '../outbound/environment.js';
import { describe } from '../protocol/errors.js';
import { ENV_PREFIX, expand } from '../protocol/variables.js';
import type { Document, Path } from './document.js';

/** A value that a file leaves for its user to give. */
export interface Input {
  readonly id: string;
  readonly description?: string | undefined;
  readonly password?: boolean | undefined;
  readonly default?: string | undefined;
}

export interface VariableOptions {
  /** Where variables are looked up. Default: `process.env`. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
  /** Values for inputs, by id. They come before the environment's. */
  inputs?: Readonly<Record<string, string>> | undefined;
}

/** Folders in which hosts keep a project's config. */
const HOST_FOLDER = /^\.(?:vscode|cursor|roo|gemini|kiro|amazonq)$/i;

function own<T>(table: Readonly<Record<string, T>> | undefined, name: string): T | undefined {
  return table && Object.hasOwn(table, name) ? table[name] : undefined;
}

function variableOf(id: string): string {
  return id.toUpperCase().replace(/[^A-Z0-9]+/g, '_');
}

/** The variables and inputs of one reading of a file. */
export class Variables {
  readonly workspace: string;
  /** Whether the file is in a host's folder within a project. */
  readonly inProject: boolean;
  /** The inputs that were needed and that no one gave. */
  readonly missing = new Map<string, Input>();
  private readonly builtIn: Record<string, string>;

  constructor(
    private readonly document: Document,
    private readonly declared: readonly Input[],
    private readonly options: VariableOptions,
  ) {
    const folder = dirname(resolve(document.file));
    this.inProject = HOST_FOLDER.test(basename(folder));
    this.workspace = this.inProject ? dirname(folder) : folder;
    this.builtIn = {
      workspaceFolder: this.workspace,
      workspaceFolderBasename: basename(this.workspace),
      userHome: homedir(),
      pathSeparator: sep,
      '/': sep,
    };
  }

  /** `value` with each string in it expanded. Throws ConfigError. */
  expand<T>(value: T, path: Path): T {
    if (Array.isArray(value)) return value.map((item, index) => this.expand(item, [...path, index])) as T;
    if (isObject(value)) {
      return Object.fromEntries(
        Object.entries(value).map(([key, item]) => [key, this.expand(item, [...path, key])]),
      ) as T;
    }
    if (typeof value !== 'string') return value;
    try {
      const parts = value.split('$${').map((part) => expand(part, (name) => this.lookup(name)));
      return parts.join('${') as T;
    } catch (error) {
      const what = describe(error).replace(/^The variable input:(.*) is not set$/s, (_all, id) => this.notGiven(id));
      throw this.document.error(path, what);
    }
  }

  /** A path that may start with `~`, or be relative to the workspace. */
  path(given: string): string {
    return resolve(
      this.workspace,
      given.replace(/^~(?=$|[\\/])/, () => homedir()),
    );
  }

  /**
   * An input's value, or its default. One that is `needed` is noted, so that it can be asked for. With `byName`, a
   * variable of the input's own name will do.
   */
  input(input: Input, needed: boolean, byName = true): string | undefined {
    const { env = process.env, inputs } = this.options;
    const name = variableOf(input.id);
    // An input called "user" or "path" does not mean the system's variable.
    const plain = !byName || name in childEnvironment(false, {}) ? undefined : (own(env, input.id) ?? own(env, name));
    const given = own(inputs, input.id) ?? own(env, `${ENV_PREFIX}INPUT_${name}`) ?? plain ?? input.default;
    if (given === undefined && needed) this.missing.set(input.id, input);
    return given;
  }

  notGiven(id: string): string {
    return `The input ${id} has no value; set ${ENV_PREFIX}INPUT_${variableOf(id)}`;
  }

  private lookup(name: string): string | undefined {
    if (!name.startsWith('input:')) return own(this.builtIn, name) ?? own(this.options.env ?? process.env, name);
    const id = name.slice('input:'.length);
    return this.input(this.declared.find((input) => input.id === id) ?? { id }, true);
  }
}
