/** Names are compared up to this length, which is the most that the specification advises for a tool. */
const MAX_NAME = 128;
const MAX_MATCHES = 5;

function distance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(
        Math.min((row[j] as number) + Number(a[i] !== b[j]), (row[j + 1] as number) + 1, (next[j] as number) + 1),
      );
    }
    row = next;
  }
  return row[b.length] as number;
}

function fold(name: string): string {
  return name
    .slice(0, MAX_NAME)
    .toLowerCase()
    .replace(/[-_. ]/g, '');
}

/** The names that `wanted` may be a misspelling or a part of, nearest first. */
export function nearMatches(wanted: string, names: readonly string[]): string[] {
  const target = fold(wanted);
  return names
    .map((name) => ({ name, folded: fold(name), edits: distance(target, fold(name)) }))
    .filter(({ folded, edits }) => edits <= Math.max(2, target.length / 3) || folded.includes(target))
    .sort((a, b) => a.edits - b.edits)
    .slice(0, MAX_MATCHES)
    .map(({ name }) => name);
}
