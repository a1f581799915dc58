/** Checks what a caller of the library passes, where no compiler may have. */
import { isObject } from '../json/is-object.js';
import { UsageError } from '../protocol/errors.js';

/** What an option must be: in words, and as a test. */
export type Kind = readonly [words: string, test: (value: unknown) => boolean];

/** Every option of `T`. One that is added to `T` and not to its shape is a compile error. */
export type Shape<T> = { readonly [Name in keyof T]-?: Kind };

/** The known name that differs only in case, punctuation, or a missing start or end. */
function nearest(name: string, known: readonly string[]): string | undefined {
  const plain = (text: string): string => text.toLowerCase().replace(/[^a-z]/g, '');
  const near = (one: string): boolean => plain(one).includes(plain(name)) || plain(name).includes(plain(one));
  return known.find((one) => plain(one) === plain(name)) ?? known.find(near);
}

/** A value is never shown: it may be a secret. */
export function checkOptions(owner: string, options: unknown, shape: Readonly<Record<string, Kind>>): void {
  if (options === undefined) return;
  if (!isObject(options)) throw new UsageError(`${owner} takes its options as an object`);
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(shape, name)) {
      const known = Object.keys(shape);
      const near = nearest(name, known);
      const advice = near ? `Did you mean "${near}"?` : `It takes ${known.toSorted().join(', ')}`;
      throw new UsageError(`${owner} has no option ${JSON.stringify(name)}. ${advice}`);
    }
    const [words, test] = shape[name] as Kind;
    if (value !== undefined && !test(value)) throw new UsageError(`The "${name}" option of ${owner} must be ${words}`);
  }
}

const SPELLINGS: Readonly<Record<string, string>> = {
  MCP_FERRY_TOKEN: 'token',
  MCP_FERRY_STATE_SECRET: 'stateSecret',
  '--tokens-file': 'tokens',
};

/** The checks that the command shares name its flags. A caller of the library is told the option's own name. */
export function respelled(error: unknown, shape: Readonly<Record<string, Kind>>): unknown {
  if (!(error instanceof UsageError)) return error;
  const message = error.message.replace(/--[a-z-]+|MCP_FERRY_\w+/g, (flag) => {
    const name = SPELLINGS[flag] ?? flag.slice(2).replace(/-(.)/g, (_dash, letter: string) => letter.toUpperCase());
    return [name, `${name}s`].find((one) => Object.hasOwn(shape, one)) ?? flag;
  });
  return message === error.message ? error : new UsageError(message, { cause: error.cause });
}
