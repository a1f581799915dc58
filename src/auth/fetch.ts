/** The requests of OAuth: through the same proxies and authorities as MCP's, and only to places that may have secrets. */
import type { IncomingMessage } from 'node:http';
import { type ClientTls, dialerFor } from '../outbound/agent.js';
import { describe, Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import { isLoopback } from '../wire/hosts.js';

const REQUEST_TIME = 30_000;
const MAX_BODY = 2 ** 20;

export type Fetch = (url: string | URL, init?: RequestInit) => Promise<Response>;

/** Whom we were told to trust: the MCP server, or the issuer of our callers' tokens. */
export interface Home {
  readonly url: string;
  readonly socketPath?: string | undefined;
  /** They go to this origin alone. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly tls?: ClientTls | undefined;
  /** Lets this origin, and no other, be plain HTTP. */
  readonly allowHttp?: boolean | undefined;
}

/** Checks a URL that someone else named. A remote server may not point us at this machine. Throws a Failure. */
export function trusted(text: string | URL, home: Home): URL {
  const url = URL.canParse(`${text}`) ? new URL(text) : undefined;
  const own = new URL(home.url);
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) {
    const local = isLoopback(url.hostname);
    if (local ? isLoopback(own.hostname) : url.protocol === 'https:') return url;
    if (home.allowHttp && url.origin === own.origin) return url;
  }
  const message = 'An OAuth address was refused: it must be HTTPS, or loopback for a server on loopback';
  throw new Failure('unavailable', message, { cause: url && `${url.protocol}//${url.host}` });
}

async function toResponse(message: IncomingMessage): Promise<Response> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of message as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_BODY) throw new Error(`its answer is over ${MAX_BODY} bytes`);
    chunks.push(chunk);
  }
  const headers = Object.entries(message.headers).map(([name, value]): [string, string] => [name, `${value}`]);
  return new Response(size > 0 ? Buffer.concat(chunks) : null, { status: message.statusCode as number, headers });
}

/** It follows no redirect, so that each hop comes back to be checked. No answer in time rejects with a Failure. */
export function fetchFrom(home: Home, stop?: AbortSignal, time = REQUEST_TIME): Fetch {
  return async (target, init = {}) => {
    const url = trusted(target, home);
    const own = url.origin === new URL(home.url).origin;
    const headers = {
      'user-agent': `${FERRY.name}/${FERRY.version}`,
      accept: 'application/json',
      ...(own && home.headers),
      ...Object.fromEntries(new Headers(init.headers)),
    };
    const late = AbortSignal.timeout(time);
    const dialer = await dialerFor(url, home.tls, own ? home.socketPath : undefined);
    try {
      stop?.throwIfAborted();
      const message = await new Promise<IncomingMessage>((resolve, reject) => {
        // A POST may spend a refresh token, so its answer is waited for even when we are told to stop.
        const signal = stop && !init.body ? AbortSignal.any([late, stop]) : late;
        const request = dialer.request(url, { ...dialer.options, method: init.method, headers, signal }, resolve);
        request.on('error', reject).end(init.body?.toString());
      });
      return await toResponse(message);
    } catch (error) {
      stop?.throwIfAborted();
      const reason = late.aborted ? `no answer in ${time / 1000} s` : describe(error) || 'no connection';
      throw new Failure('unavailable', `An OAuth request to ${url.host} failed: ${reason}`);
    } finally {
      dialer.options.agent.destroy();
    }
  };
}

/** A response's JSON object, or an empty one if it holds anything else. */
export async function fieldsOf(response: Response): Promise<Record<string, unknown>> {
  const value: unknown = await response.json().catch(() => undefined);
  return typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : {};
}

/** Whether a status says "not now" rather than "no". */
export function isPassing(status: number): boolean {
  return status >= 500 || status === 408 || status === 429;
}

/** Posts a form, as OAuth's endpoints take one. */
export function postForm(fetch: Fetch, url: string, body: URLSearchParams, headers: Headers): Promise<Response> {
  headers.set('content-type', 'application/x-www-form-urlencoded');
  return fetch(url, { method: 'POST', headers, body });
}

/** `client_secret_basic`. RFC 6749 has both parts encoded first. */
export function basicAuthorization(id: string, secret: string): string {
  return `Basic ${btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)}`;
}
