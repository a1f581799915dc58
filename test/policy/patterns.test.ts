import { posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { glob } from '../../src/middleware/glob.js';
import { Rulebook } from '../../src/middleware/policy/rulebook.js';
import { LOCAL } from '../../src/protocol/service.js';

function reader(effect: 'allow' | 'deny', resource: string): (uri: string) => boolean {
  const book = new Rulebook({ rules: [{ effect, resource }], default: effect === 'allow' ? 'deny' : 'allow' });
  return (name) => book.permits({ method: 'resources/read', kind: 'resource', name, server: undefined }, LOCAL);
}

test('a glob agrees with the regular expression that it stands for', () => {
  const text = (...letters: string[]): fc.Arbitrary<string> =>
    fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  const agrees = (pattern: string, name: string): boolean =>
    glob(pattern)(name) === new RegExp(`^${pattern.replaceAll('*', '.*')}$`, 's').test(name);
  fc.assert(fc.property(text('a', 'b', '*'), text('a', 'b', '\n'), agrees), { seed: 1, numRuns: 5000 });
});

test('a pattern that would make a regular expression backtrack for ever gets an answer', () => {
  expect(glob(`${'*a'.repeat(30)}*b*`)('a'.repeat(100_000))).toBe(false);
});

test.each([
  'FILE:///Secret/key',
  'file:///%73ecret/key',
  'file:///%2573ecret/key',
  'file:///public/../secret/key',
  'file:///public/%2e%2E/secret/key',
  'file:///public/..%2fsecret/key',
  'file:///public/..%5csecret/key',
  'file:///public/..%2fsecret/key?/../../public/a',
  'file:////secret//key',
  'file:/secret/key',
  'file://localhost/secret/key',
  ' file:///sec\tret/key',
  'file:///public/a%00',
  `file:///public/%${'25'.repeat(100)}2e`,
  `file:///public/${'a'.repeat(10_000)}`,
])('spelling %# gets round neither a denial nor an allowance', (uri) => {
  expect(reader('deny', 'file:///secret/*')(uri)).toBe(false);
  expect(reader('allow', 'file:///public/*')(uri)).toBe(false);
});

test.each([
  ['https://intra.example/*', 'https://user@INTRA.example.:443/a'],
  ['db://main/users', 'db://main/users/?limit=1#top'],
  ['notes://secret/*', 'notes://public/../secret/a'],
  ['file:///my docs/café/*', 'file:///my%20docs/cafe%CC%81/a'],
])('denying %s denies %s', (pattern, uri) => {
  expect(reader('deny', pattern)(uri)).toBe(false);
});

test.each([
  ['file:///my docs/*', 'file:///my%20docs/caf%C3%A9%20100%25.txt', true],
  ['file:///C:/work/*', 'file:///C:/work/a/b.txt', true],
  ['https://example.com/api/*', 'https://example.com/api/find?next=https://example.com/a%2Fb#top', true],
  ['db://main?table=a', 'db://main?table=a', true],
  ['db://main?table=a', 'db://main', false],
  ['urn:isbn:*', 'urn:isbn:0451450523', true],
  ['*.md', 'file:///a/b.md', true],
  ['*.md', 'file:///a/key?.md', false],
  ['file:///a%2A', 'file:///abc', false],
])('allowing %s, %s is allowed: %s', (pattern, uri, allowed) => {
  expect(reader('allow', pattern)(uri)).toBe(allowed);
});

test('whatever is let through, a file server finds it where the rule says', () => {
  const pieces = [
    '/',
    '/',
    '..',
    '.',
    '%2e',
    '%2f',
    '\\',
    '?',
    '#',
    'public',
    'secret',
    '%73ecret',
    '/../',
    '/secret/',
  ];
  const uris = fc
    .array(fc.constantFrom(...pieces), { maxLength: 8 })
    .map((parts) => `file:///public/${parts.join('')}`);
  const [denying, allowing] = [reader('deny', 'file:///secret/*'), reader('allow', 'file:///public/*')];
  const servers = [
    (uri: string): string => decodeURIComponent(new URL(uri).pathname),
    (uri: string): string => decodeURIComponent(uri.slice('file://'.length)),
    (uri: string): string => fileURLToPath(uri.replace(/%2f/gi, '/')),
  ];
  const holds = (uri: string): boolean =>
    servers
      .map((find) => posix.normalize(find(uri)))
      .every(
        (path) => !(denying(uri) && path.startsWith('/secret/')) && (!allowing(uri) || path.startsWith('/public/')),
      );
  fc.assert(fc.property(uris, holds), { seed: 1, numRuns: 2000 });
});
