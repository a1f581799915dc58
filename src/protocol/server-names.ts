/** How a merged endpoint names what belongs to one of its servers. */

const SEPARATOR = '__';
const ALIAS = 'ferry://';
const PLAIN = /^[A-Za-z0-9-]+$/;

/**
 * A server's name in the characters that hosts allow in a tool's: `Café Notes` is `Cafe_Notes`. It never holds `__` or
 * ends in `_`, so a merged name splits in one way only. `*` is kept if `glob` is set.
 */
export function serverName(given: string, glob = false): string {
  if (PLAIN.test(given)) return given;
  return given
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .replace(/(?![ -~])[\p{L}\p{N}]/gu, (letter) => `u${letter.codePointAt(0)?.toString(16)}`)
    .replace(glob ? /[^A-Za-z0-9*-]+/g : /[^A-Za-z0-9-]+/g, '_')
    .replace(/^_|_$/g, '');
}

/** A server, and its own name or URI for something. */
export interface Owned {
  readonly server: string;
  readonly name: string;
}

/** A tool's or a prompt's name at the merged endpoint. */
export function mergedName(server: string, name: string): string {
  return server + SEPARATOR + name;
}

/** Undoes `mergedName`. The caller checks that there is such a server. */
export function splitName(merged: string): Owned | undefined {
  const at = merged.indexOf(SEPARATOR);
  return at > 0 ? { server: merged.slice(0, at), name: merged.slice(at + SEPARATOR.length) } : undefined;
}

/** The merged endpoint's URI for a resource whose own URI is taken by another server. */
export function aliasUri(server: string, uri: string): string {
  return `${ALIAS}${server}/${uri}`;
}

/** Undoes `aliasUri`. The caller checks that there is such a server. */
export function splitUri(alias: string): Owned | undefined {
  const at = alias.startsWith(ALIAS) ? alias.indexOf('/', ALIAS.length) : -1;
  return at < 0 ? undefined : { server: alias.slice(ALIAS.length, at), name: alias.slice(at + 1) };
}
