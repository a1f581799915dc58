/** Files of `NAME=value` lines. Node 20's `util.parseEnv` takes an indented name, or a comment, for part of a name. */
import { UsageError } from '../protocol/errors.js';

const SKIPPED = /(?:\s|#.*)*/y;
const ASSIGNMENT =
  /(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:\\[\s\S]|[^"\\])*)"|'([^']*)'|`([^`]*)`|(?![ \t"'`])(.*))[ \t]*(?:#.*)?$/my;

/** A quoted value may span lines. Throws a UsageError that gives the line, and none of its text. */
export function parseEnvFile(given: string): Record<string, string> {
  const text = given.replace(/\r\n?/g, '\n');
  const pairs: [string, string][] = [];
  for (let at = 0; ; at = ASSIGNMENT.lastIndex) {
    SKIPPED.lastIndex = at;
    SKIPPED.test(text);
    const start = SKIPPED.lastIndex;
    if (start === text.length) return Object.fromEntries(pairs);
    ASSIGNMENT.lastIndex = start;
    const [whole, name = '', double, single, backtick, bare = ''] = ASSIGNMENT.exec(text) ?? [];
    if (whole === undefined || whole.includes('\0')) {
      throw new UsageError(`line ${text.slice(0, start).split('\n').length} of the file is not NAME=value`);
    }
    const unescaped = double?.replace(/\\([n"])/g, (_escape, letter) => (letter === 'n' ? '\n' : letter));
    // As in a shell, a # within a word is part of it.
    const comment = whole.slice(-bare.length - 1).search(/[ \t]#/);
    pairs.push([name, unescaped ?? single ?? backtick ?? (comment < 0 ? bare : bare.slice(0, comment)).trim()]);
  }
}
