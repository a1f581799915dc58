import type { Json } from './json.js';

/** Up to this many keys, comparing each pair beats hashing them. */
const FEW = 8;

/** Upper case first, so that the Kelvin sign and the long s fold as they do in Go's JSON decoder. */
function fold(name: string): string {
  return name.toUpperCase().toLowerCase();
}

/**
 * A key that two parsers could read differently: one that is repeated, or that differs from one of `decisive` only in
 * letter case. Such an object could pass a check as one thing and run as another.
 */
export function ambiguousKey(object: Json, decisive: readonly string[]): string | undefined {
  const { members } = object;
  const seen = members.length > FEW ? new Set<string>() : undefined;
  let position = 0;
  for (const { name } of members) {
    if (seen?.has(name)) return name;
    if (seen) seen.add(name);
    else for (let i = 0; i < position; i++) if (members[i]?.name === name) return name;
    position++;
    if (!decisive.includes(name) && decisive.some((key) => key.length === name.length && fold(key) === fold(name))) {
      return name;
    }
  }
  return undefined;
}
