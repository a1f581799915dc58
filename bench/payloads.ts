/** Values of a given kind and about a given size, as JSON text. */

const UNITS = {
  text: (index: number): string => `Line ${index} of a plain report, with nothing in it to escape. `,
  escaped: (index: number): string => `${JSON.stringify({ key: index, path: 'C:\\logs\\app', ok: true })}\n`,
  unicode: (index: number): string => `Größe ${index}: 世界の天気は晴れです 🌍 привет `,
  base64: (index: number): string => Buffer.from(`${index * 2654435761}`.padEnd(48, '\xfe')).toString('base64url'),
};

export type Kind = keyof typeof UNITS | 'dense';

function repeat(unit: (index: number) => string, size: number): string[] {
  const pieces: string[] = [];
  for (let bytes = 0; bytes < size; bytes += Buffer.byteLength(pieces.at(-1) as string))
    pieces.push(unit(pieces.length));
  return pieces;
}

export function payload(kind: Kind, size: number): string {
  if (kind !== 'dense') return JSON.stringify(repeat(UNITS[kind], size).join(''));
  const row = (n: number): string =>
    JSON.stringify({ n, at: [n / 7, -n], tags: { a: true, b: null, c: [`t${n % 97}`] } });
  return `{"rows":[${repeat(row, size).join(',')}]}`;
}
