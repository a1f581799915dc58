import { UsageError } from './errors.js';

/** The prefix of our own environment variables. None of them reaches a child. */
export const ENV_PREFIX = 'MCP_FERRY_';

/** Expands `${VAR}`, `${env:VAR}` and `${VAR:-default}`. Throws a UsageError that names a variable that is not set. */
export function expand(text: string, lookup: (name: string) => string | undefined): string {
  return text.replace(
    /\$\{(?:env:)?([^}]+?)(?::-((?:\$\{[^{}]*\}|[^}])*))?\}/g,
    (_match, name: string, fallback?: string) => {
      const value = fallback === undefined ? lookup(name) : lookup(name) || expand(fallback, lookup);
      if (value === undefined) throw new UsageError(`The variable ${name} is not set`);
      return value;
    },
  );
}
