import type { Json } from './json.js';

/** One spelling for all the ways to write a value, with keys sorted. */
export function canonical(json: Json): string {
  return spell(json.value);
}

function spell(value: unknown): string {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(spell).join(',')}]`;
  const members = Object.entries(value).map(([name, member]) => `${JSON.stringify(name)}:${spell(member)}`);
  return `{${members.sort().join(',')}}`;
}
