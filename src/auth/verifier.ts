/** What turns a bearer token into a principal. */
import { hash } from 'node:crypto';
import { UsageError } from '../protocol/errors.js';
import type { Principal } from '../protocol/service.js';
import { isToken } from './challenge.js';

/** Who a token stands for, or undefined if it is not valid. Throw if that cannot be told: the caller gets a 503. */
export type Verify = (token: string) => Principal | undefined | Promise<Principal | undefined>;

/** A fixed token. Its name is its principal's id, and two tokens may share one. */
export interface NamedToken {
  readonly name: string;
  readonly token: string;
  readonly scopes?: readonly string[] | undefined;
}

/** Tokens are looked up by digest, so the time that it takes tells nothing of them. Throws UsageError. */
export function namedTokens(tokens: readonly NamedToken[]): (token: string) => Principal | undefined {
  const principals = new Map<string, Principal>();
  for (const { name, token, scopes = [] } of tokens) {
    if (!name) throw new UsageError('Each token needs a name');
    if (!isToken(token)) throw new UsageError('A token must be ASCII, and must not be empty or hold spaces');
    const digest = hash('sha256', token);
    if (principals.has(digest)) throw new UsageError(`The token of ${name} is listed twice`);
    principals.set(digest, { id: name, scopes, token });
  }
  return (token) => principals.get(hash('sha256', token));
}
