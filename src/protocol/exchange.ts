/** One inbound HTTP request and its response, whatever server carries them. */
import type { Body, Bytes } from '../json/bytes.js';
import type { Budget } from './budget.js';
import type { Failure } from './errors.js';
import { serverName } from './server-names.js';
import type { HttpHeaders, Principal } from './service.js';

/** Where a stream's bytes go. */
export interface Sink {
  /** Takes the bytes. False asks the writer to hold the rest until `onDrain`. */
  write(bytes: Bytes): boolean;
  /** Set by the writer. */
  onDrain: (() => void) | undefined;
  /** Ends after what was written. */
  end(): void;
  /** Ends now, and drops what is unsent. */
  destroy(): void;
}

/** Answer it once, by `send` or `stream`. After the client has gone, both do nothing. */
export interface Exchange {
  readonly method: string;
  /** The path and the query. */
  readonly url: string;
  readonly headers: HttpHeaders;
  /** Who is calling. An authenticating Gate sets it. */
  principal: Principal;
  /** What a large body counts against until the response has ended. The endpoint sets it. */
  budget?: Budget | undefined;
  /** Called once if the client goes before the response has ended. */
  onAbort: (() => void) | undefined;
  /**
   * Gives the whole body, or a Failure if it is over `limit` bytes or stalls. It may be called again, and gives the
   * same. If the client goes first, `done` is given a Failure too.
   */
  read(limit: number, done: (body: Bytes | Failure) => void): void;
  /** Adds a header to whatever response follows. */
  setHeader(name: string, value: string): void;
  /** A whole response. `type` is the body's Content-Type. */
  send(status: number, type?: string, body?: Body): void;
  /** Gives the body's sink. The status and headers go out with its first bytes. */
  stream(status: number, type: string): Sink;
}

/**
 * A step that each HTTP request passes, in order, after the Origin and Host checks and before its body is read.
 * It returns true if it has answered the exchange itself, and throws a Failure to refuse it.
 */
export type Gate = (exchange: Exchange) => boolean | Promise<boolean>;

/** A header's value. Repeats are joined by commas. */
export function header(headers: HttpHeaders, name: string): string | undefined {
  const value = headers[name];
  return typeof value === 'object' ? value.join(', ') : value;
}

/** A Content-Type in lower case, less its parameters. */
export function mediaType(value: string | undefined): string {
  return value === 'application/json' ? value : (value?.split(';', 1)[0]?.trim().toLowerCase() ?? '');
}

/** What a URL addresses: `/mcp`, `/sse` or `/messages`, perhaps under `/NAME`. */
export interface Route {
  readonly endpoint: 'mcp' | 'sse' | 'messages';
  readonly server: string | undefined;
}

const MCP: Route = { endpoint: 'mcp', server: undefined };
const ROUTE = /^(?:\/([^/?]+))?\/(mcp|sse|messages)\/?(?:\?|$)/;

export function routeOf(url: string): Route | undefined {
  if (url === '/mcp') return MCP;
  const match = ROUTE.exec(url);
  if (!match) return undefined;
  try {
    return { endpoint: match[2] as Route['endpoint'], server: match[1] && serverName(decodeURIComponent(match[1])) };
  } catch {
    return undefined;
  }
}

/** The legacy session that a request names, on either legacy binding. */
export function sessionIdOf(exchange: Exchange): string | undefined {
  return header(exchange.headers, 'mcp-session-id') ?? /[?&]sessionId=([\w.-]+)/.exec(exchange.url)?.[1];
}
