import { validateHeaderName, validateHeaderValue } from 'node:http';
import { unescape as decode } from 'node:querystring';
import { UsageError } from '../protocol/errors.js';
import { isLoopback } from '../wire/hosts.js';

/** Where a remote server is, and what goes with every request to it. */
export interface Address {
  /** With no user or password. */
  readonly url: URL;
  readonly socketPath: string | undefined;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string>>;
  /** Whether credentials may be sent there. */
  readonly confidential: boolean;
}

export const PLAIN_HTTP =
  'Credentials are not sent over plain HTTP beyond loopback. Use https://, or pass --allow-http';

/** Reads `http://`, `https://`, or `unix:///path/to.sock#/mcp`. Throws UsageError. */
export function parseAddress(text: string | URL, given: Readonly<Record<string, string>>, allowHttp: boolean): Address {
  const parsed = URL.canParse(`${text}`) ? new URL(text) : undefined;
  if (!parsed || !/^(?:https?|unix|pipe):$/.test(parsed.protocol)) {
    throw new UsageError("A server's URL starts with https://, http:// or unix://");
  }
  const isSocket = !parsed.protocol.startsWith('http');
  const path = isSocket ? decode(parsed.pathname) : undefined;
  const socketPath = parsed.protocol === 'pipe:' ? `\\\\.${path?.replaceAll('/', '\\')}` : path;
  const url = isSocket
    ? new URL(`http://localhost/${parsed.hash.replace(/^#\/?/, '') || (parsed.hash ? '' : 'mcp')}`)
    : parsed;
  const headers: Record<string, string> = {};
  if (url.username || url.password) {
    headers.authorization = `Basic ${Buffer.from(decode(`${url.username}:${url.password}`)).toString('base64')}`;
    url.username = '';
    url.password = '';
  }
  for (const [name, value] of Object.entries(given)) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw new UsageError(`The header ${JSON.stringify(name.slice(0, 40))} has a character that HTTP does not allow`);
    }
    headers[name.toLowerCase()] = value;
  }
  const confidential = allowHttp || url.protocol === 'https:' || isLoopback(url.hostname);
  // Any header may hold a secret: its name does not tell.
  if (!confidential && Object.keys(headers).length > 0) throw new UsageError(PLAIN_HTTP);
  return { url, socketPath, headers, confidential };
}
