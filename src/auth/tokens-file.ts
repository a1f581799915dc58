import { UsageError } from '../protocol/errors.js';
import { scopesOf } from './challenge.js';
import type { NamedToken } from './verifier.js';

const LINE = /^([\p{L}\p{N}_.@+-]+)(?:\s*[=:]\s*|\s+)(["']?)([^\s"'#][^\s"']*)\2(\s.*)?$/u;

/** Reads lines of `name token [scope...]`. A wrong line is told by its number: it may hold a token. Throws UsageError. */
export function parseTokens(text: string): NamedToken[] {
  const tokens = text.split(/\r?\n|\r/).flatMap((raw, index): NamedToken[] => {
    const line = raw.trim();
    if (line === '' || line.startsWith('#')) return [];
    const [, name, , token, rest = ''] = LINE.exec(line) ?? [];
    if (name && token && !/^[=:]$/.test(token))
      return [{ name, token, scopes: scopesOf(rest.split(/\s#/)[0]?.replaceAll(',', ' ')) }];
    throw new UsageError(`--tokens-file: line ${index + 1} is not "name token [scope...]" in UTF-8`);
  });
  if (tokens.length === 0) throw new UsageError('--tokens-file holds no token');
  return tokens;
}
