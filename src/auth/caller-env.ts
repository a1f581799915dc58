/** Each caller's own credentials for its child, from a header or a claim. */
import { validateHeaderName } from 'node:http';
import { type Bytes, isValidUtf8, toText } from '../json/bytes.js';
import { describe, Failure, UsageError } from '../protocol/errors.js';
import { type Exchange, type Gate, header } from '../protocol/exchange.js';
import { type Middleware, wrap } from '../protocol/service.js';
import { ENV_PREFIX } from '../protocol/variables.js';
import type { EnvMapping } from './caller-options.js';

/** Far below what any system allows a variable. */
const MAX_LENGTH = 8192;

type Read = (exchange: Exchange) => string;

/** A missing value is refused, since the child would otherwise inherit the operator's own. */
function usable(text: string | undefined): text is string {
  return text !== undefined && text !== '' && text.length <= MAX_LENGTH && !text.includes('\0');
}

function fromHeader(name: string, authenticated: boolean): Read {
  const key = name.toLowerCase();
  try {
    validateHeaderName(name);
  } catch {
    throw new UsageError(`--env-from-header: ${JSON.stringify(name)} is not a header's name`);
  }
  if (authenticated && key === 'authorization') {
    throw new UsageError("--env-from-header: a caller's token is for this server alone; use another header");
  }
  return ({ headers }) => {
    const bytes = header(headers, key) as Bytes | undefined;
    if (usable(bytes) && isValidUtf8(bytes)) return toText(bytes);
    throw new Failure('invalid', `The header ${name} is required, as UTF-8 of at most ${MAX_LENGTH} bytes`);
  };
}

function fromClaim(name: string): Read {
  return ({ principal: { claims = {} } }) => {
    const value = Object.hasOwn(claims, name) ? (claims[name] ?? undefined) : undefined;
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    if (usable(text)) return text;
    throw new Failure('forbidden', `The token needs the claim ${name}, as text of at most ${MAX_LENGTH} characters`);
  };
}

/** Throws UsageError. */
export function envGate(mapping: EnvMapping, authenticated: boolean): Gate {
  const readers = Object.entries(mapping).map(([variable, source]): [string, Read] => {
    if (!/^[A-Za-z_]\w*$/.test(variable) || variable.toUpperCase().startsWith(ENV_PREFIX)) {
      throw new UsageError(`${JSON.stringify(variable)} cannot be the name of a child's variable`);
    }
    return [variable, 'header' in source ? fromHeader(source.header, authenticated) : fromClaim(source.claim)];
  });
  return (exchange) => {
    const env = Object.fromEntries(readers.map(([variable, read]) => [variable, read(exchange)]));
    exchange.principal = { ...exchange.principal, env: { ...exchange.principal.env, ...env } };
    return false;
  };
}

/** A server that exits without its key fails the trial run at the start, which no caller's variables are in. */
export const startsForCallers: Middleware = (next, { log }) => {
  let needsCaller = false;
  return wrap(next, {
    start: () =>
      next.start().catch((error) => {
        if (describe(error).includes('command not found')) throw error;
        needsCaller = true;
        log.warn(`The server did not start without a caller's variables, and is tried with them: ${describe(error)}`);
      }),
    status: () => (needsCaller ? { ready: true } : next.status()),
  });
};
