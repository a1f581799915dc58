/** Sends a person to the issuer, and waits on loopback for their return. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import { addressOf } from '../wire/hosts.js';
import { type Home, trusted } from './fetch.js';

/** A URL that the issuer named, in a form that no opener, terminal or shell reads as anything else. Throws a Failure. */
export function inert(text: string | URL, home: Home): string {
  const { origin, host, pathname, search } = trusted(text, home);
  if (!/^(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?$/.test(host)) {
    throw new Failure('unavailable', "The issuer's login page has an impossible host name");
  }
  const escaped = (character: string): string => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;
  return origin + (pathname + search).replace(/[^\w%&+,./:=?@~-]/g, escaped);
}

/** Opens the program that `BROWSER` names, or the default browser. The URL is in the log, so a failure is no more than a line. */
export async function openBrowser(url: string, log: Log): Promise<void> {
  const failed = (error: Error): void => log.warn(`No browser could be opened: ${error.message}`);
  const program = process.env.BROWSER;
  try {
    const child = program
      ? spawn(program, [url], { stdio: 'ignore', detached: true })
      : await (await import('open')).default(url);
    child.on('error', failed).unref();
  } catch (error) {
    failed(error as Error);
  }
}

/** The listener that the browser returns to. */
export class Callback implements Disposable {
  private constructor(
    private readonly server: Server,
    /** The redirect URI, as it was given but for a port of 0. */
    readonly url: string,
  ) {}

  /** Undefined if the port cannot be had. */
  static async listen(url: string): Promise<Callback | undefined> {
    const parsed = new URL(url);
    const host = parsed.hostname === 'localhost' ? '127.0.0.1' : addressOf(parsed);
    const server = createServer().listen(Number(parsed.port || 80), host);
    if (!(await once(server, 'listening').catch(() => undefined))) return undefined;
    return new Callback(server, url.replace(':0/', `:${(server.address() as AddressInfo).port}/`));
  }

  /** Gives `redeem` the first return that has `state`, and shows the person how that went. Others are turned away. */
  receive<T>(state: string, signal: AbortSignal, redeem: (query: URLSearchParams) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      let taken = false;
      signal.throwIfAborted();
      signal.addEventListener('abort', () => taken || reject(signal.reason));
      this.server.on('request', (request, response) => {
        const show = (status: number, text: string): Promise<unknown> => {
          const headers = { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' };
          response.writeHead(status, { ...headers, 'cache-control': 'no-store', connection: 'close' }).end(text);
          return response.destroyed ? Promise.resolve() : once(response, 'close').catch(() => {});
        };
        const query = new URLSearchParams(request.url?.split('?').slice(1).join('?'));
        if (taken || query.get('state') !== state) return void show(400, 'This is not the login that is under way.');
        taken = true;
        redeem(query).then(
          (value) => show(200, 'mcp-ferry: you are logged in, and can close this tab.').then(() => resolve(value)),
          (error) => show(400, `mcp-ferry: ${Failure.from(error).message}`).then(() => reject(error)),
        );
      });
    });
  }

  [Symbol.dispose](): void {
    this.server.close();
    this.server.closeAllConnections();
  }
}
