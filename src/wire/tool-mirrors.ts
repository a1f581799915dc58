/** The `x-mcp-header` annotations of a tool's input schema. */

/** One argument that is mirrored into a header. */
export interface Mirror {
  /** As the schema spells it, such as `Region`. */
  readonly name: string;
  /** The header's full name in lower case. */
  readonly header: string;
  /** The chain of properties that leads to the argument. */
  readonly path: readonly string[];
}

export interface ToolMirrors {
  /** The annotations that keep the rules. */
  readonly mirrors: readonly Mirror[];
  /** Why the tool is invalid, if any annotation breaks them. */
  readonly problem: string | undefined;
}

export const ANNOTATION = 'x-mcp-header';
export const PARAM_PREFIX = 'mcp-param-';

const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/;
const PRIMITIVES: readonly unknown[] = ['string', 'integer', 'boolean'];
/** Keywords that hold instances, where the annotation's name is only data. */
const DATA = ['const', 'default', 'enum', 'examples'];
/** Keywords that hold schemas under names of the author's choosing. */
const NAMED = ['properties', 'patternProperties', 'dependentSchemas', '$defs', 'definitions'];
const SECRET = /passw(?:or)?d|passphrase|secret|token|credential|authorization|bearer|(?:api|access|private)[-_ ]?key/i;

function entries(value: unknown): [string, unknown][] {
  return typeof value === 'object' && value !== null ? Object.entries(value) : [];
}

function isPrimitive(type: unknown): boolean {
  const types = [type].flat().filter((name) => name !== 'null');
  return types.length > 0 && types.every((name) => PRIMITIVES.includes(name));
}

export function toolMirrors(inputSchema: unknown): ToolMirrors {
  const mirrors = new Map<string, Mirror>();
  let problem: string | undefined;

  function add(name: unknown, type: unknown, path: string[] | undefined): string | undefined {
    if (!path?.length) return 'is not reachable by "properties" alone';
    if (name === '') return 'is empty';
    if (typeof name !== 'string' || !TOKEN.test(name)) return 'is not an HTTP token';
    if (!isPrimitive(type)) return `is on a parameter of type ${JSON.stringify(type)}, not string, integer or boolean`;
    const header = PARAM_PREFIX + name.toLowerCase();
    if (mirrors.has(header)) return 'is repeated (letter case does not count)';
    mirrors.set(header, { name, header, path });
    return undefined;
  }

  function visit(schema: unknown, path: string[] | undefined): void {
    for (const [keyword, value] of entries(schema)) {
      if (keyword === ANNOTATION) {
        const fault = add(value, (schema as { type?: unknown }).type, path);
        if (fault) problem ??= `${ANNOTATION} ${JSON.stringify(value)} ${fault}`;
      } else if (NAMED.includes(keyword)) {
        for (const [name, child] of entries(value)) {
          visit(child, keyword === 'properties' && path ? [...path, name] : undefined);
        }
      } else if (!DATA.includes(keyword)) visit(value, undefined);
    }
  }

  visit(inputSchema, []);
  return { mirrors: [...mirrors.values()], problem };
}

/** Whether a mirrored argument seems to be a secret. Proxies log headers. */
export function looksSecret(mirror: Mirror): boolean {
  return SECRET.test(mirror.name) || mirror.path.some((name) => SECRET.test(name));
}
