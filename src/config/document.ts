import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import {
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from 'jsonc-parser';
import * as v from 'valibot';
import type * as Yaml from 'yaml';
import { describe, UsageError } from '../protocol/errors.js';

export type Path = readonly (string | number)[];

interface Tree {
  readonly value: unknown;
  /** Where a value starts and ends in the text. */
  span(path: Path): readonly [start: number, end: number, ...number[]] | undefined;
}

/** A fault at one place in a config file. Its message never holds a value, which may be a secret. */
export class ConfigError extends UsageError {
  /** The message less the file's folder, for `/readyz`. */
  readonly brief: string;

  constructor(file: string, line: number, path: Path, what: string) {
    const rest = `:${line}: ${path.length > 0 ? `${path.join('.')}: ` : ''}${what}`;
    super(file + rest);
    this.brief = basename(file) + rest;
  }
}

/** Throws UsageError. */
export function readText(file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    const why = error instanceof TypeError ? 'it is not UTF-8 text' : (error as NodeJS.ErrnoException).code;
    throw new UsageError(`Cannot read ${file}: ${why}`);
  }
}

/** Of a union's issues, the one that got furthest into the value says the most. */
function explain(issue: v.BaseIssue<unknown>): { path: Path; what: string } {
  const path = (issue.path ?? []).map(({ key }) => key as string | number);
  const inner = (issue.issues ?? []).map(explain).sort((a, b) => b.path.length - a.path.length)[0];
  if (inner?.path.length) return { path: [...path, ...inner.path], what: inner.what };
  if (issue.expected === 'never') return { path, what: 'unknown key' };
  if (issue.kind !== 'schema') return { path, what: issue.message.replace(/ but received .*|: Received .*/s, '') };
  return { path, what: issue.input === undefined ? 'is missing' : `expected ${issue.expected}` };
}

/** A JSON or YAML file that knows the line of each of its values. JSON may have comments and trailing commas. */
export class Document {
  readonly value: unknown;
  private readonly text: string;
  private readonly tree: Tree;

  /** Throws UsageError. */
  constructor(readonly file: string) {
    this.text = readText(file);
    if (this.text.trim() === '') throw this.errorAt(0, [], 'the file is empty');
    this.tree = /\.ya?ml$/i.test(file) ? this.parseYaml() : this.parseJson();
    this.value = this.tree.value;
  }

  /** An error at `path`, or at the nearest value above it that the file has. */
  error(path: Path, what: string): ConfigError {
    let known = path;
    while (known.length > 0 && !this.tree.span(known)) known = known.slice(0, -1);
    return this.errorAt(this.tree.span(known)?.[0] ?? 0, path, what);
  }

  /** A number or a boolean as it was written, so that `1.10` stays `1.10`. */
  spelling(path: Path, value: number | boolean): string {
    const span = this.tree.span(path);
    const text = span && this.text.slice(span[0], span[1]);
    return text && !text.startsWith('*') ? text : `${value}`;
  }

  /** Validates the value at `path`. Throws ConfigError. */
  check<Schema extends v.GenericSchema>(schema: Schema, value: unknown, path: Path): v.InferOutput<Schema> {
    const result = v.safeParse(schema, value);
    if (result.success) return result.output;
    // A misspelt key also shows as a missing one.
    const issue = explain(result.issues.find(({ expected }) => expected === 'never') ?? result.issues[0]);
    throw this.error([...path, ...issue.path], issue.what);
  }

  /** Other hosts' keys are ignored, but not one of ours in another letter case. Throws ConfigError. */
  checkSpelling(object: object, known: readonly string[], path: Path): void {
    for (const key of Object.keys(object).filter((name) => !known.includes(name))) {
      const meant = known.find((name) => name.toLowerCase() === key.trim().toLowerCase());
      if (meant) throw this.error([...path, key], `must be spelt "${meant}"`);
      if (/sandbox/i.test(key)) throw this.error([...path, key], 'cannot be honoured; ask with "sandbox"');
    }
  }

  private errorAt(offset: number, path: Path, what: string): ConfigError {
    return new ConfigError(this.file, this.text.slice(0, offset).split(/\r\n?|\n/).length, path, what);
  }

  private parseJson(): Tree {
    const errors: ParseError[] = [];
    const root = parseTree(this.text, errors, { allowTrailingComma: true }) as Node;
    const [first] = errors;
    if (first) {
      const what = printParseErrorCode(first.error).replace(/\B[A-Z]/g, ' $&');
      throw this.errorAt(first.offset, [], `not valid JSON: ${what.toLowerCase()}`);
    }
    this.refuseRepeats(root, []);
    return {
      value: getNodeValue(root),
      span(path) {
        const node = findNodeAtLocation(root, [...path]);
        return node && [node.offset, node.offset + node.length];
      },
    };
  }

  private refuseRepeats(node: Node, path: Path): void {
    const seen = new Set<string | number>();
    for (const [index, child] of (node.children ?? []).entries()) {
      const [name, value] = child.type === 'property' ? (child.children as [Node, Node]) : [undefined, child];
      const key: string | number = name?.value ?? index;
      // "//" is how plain JSON holds comments.
      if (seen.has(key) && key !== '//') throw this.errorAt(child.offset, [...path, key], 'is given twice');
      seen.add(key);
      this.refuseRepeats(value, [...path, key]);
    }
  }

  private parseYaml(): Tree {
    // Loaded here, since it is large and most files are JSON.
    const yaml: typeof Yaml = createRequire(import.meta.url)('yaml');
    const document = yaml.parseDocument(this.text, { merge: true, prettyErrors: false, stringKeys: true });
    const [first] = document.errors;
    if (first) throw this.errorAt(first.pos[0], [], `not valid YAML: ${first.message}`);
    const span = (path: Path): Yaml.Range | undefined =>
      (document.getIn(path, true) as Yaml.Node | undefined)?.range ?? undefined;
    try {
      return { value: document.toJS(), span };
    } catch (error) {
      throw this.errorAt(0, [], `not valid YAML: ${describe(error)}`);
    }
  }
}
