import type { ClientRequest, IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import type { Bytes } from '../json/bytes.js';
import type { Cancel } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import type { HttpHeaders } from '../protocol/service.js';
import { Backoff } from '../wire/backoff.js';
import type { Credentials } from '../wire/credentials.js';
import { addressOf } from '../wire/hosts.js';
import { type Address, PLAIN_HTTP } from './address.js';
import { type ClientTls, type Dialer, dialerFor } from './agent.js';
import type { Cookies } from './cookies.js';

const CONNECT_TIME = 10_000;
/** How long messages wait for a server that has stopped taking connections, since it may only be restarting. */
const RESTART_TIME = 3000;
const MAX_REDIRECTS = 5;
/** Refusals in a row that credentials may answer, so that a login that never satisfies the server ends. */
const MAX_CHALLENGES = 4;
const NONE: HttpHeaders = {};
/** Written from the request itself. A second length would let a server and a proxy cut the body differently. */
const COMPUTED = ['content-length', 'transfer-encoding', 'cookie'];
const USER_AGENT = `${FERRY.name}/${FERRY.version}`;

export interface Outgoing {
  readonly method: 'GET' | 'POST' | 'DELETE';
  /** On the server's own origin. Default: its URL. */
  readonly url?: URL | undefined;
  /** By lower-case name. They win over the configured ones. */
  readonly headers: HttpHeaders;
  readonly body?: Bytes | undefined;
  /** Aborts the request, or its response. */
  readonly cancel: Cancel;
  readonly cookies?: Cookies | undefined;
}

/** Only an error from before the connection stood proves that the server saw nothing. */
function beforeConnection(error: NodeJS.ErrnoException, request: ClientRequest): boolean {
  if (error instanceof AggregateError || error.syscall === 'connect' || error.syscall === 'getaddrinfo') return true;
  const socket = request.socket as TLSSocket | null;
  return (
    !socket ||
    Boolean(socket.authorizationError) ||
    (socket.encrypted === true && !socket.authorized && error.code === 'EPROTO')
  );
}

/** Whether nothing listens at the server's port or socket. */
function isRefused({ cause }: Failure): boolean {
  const { code } = (cause ?? {}) as NodeJS.ErrnoException;
  return code === 'ECONNREFUSED' || code === 'ENOENT';
}

/** Sends requests to one server, with its headers and credentials. It has no timeout once connected: calls may be long. */
export class HttpClient {
  private dialer: Dialer | undefined = undefined;
  private dialing: Promise<Dialer> | undefined = undefined;
  private readonly configured: HttpHeaders;
  /** Until when a refused connection is tried again. Undefined while the server answers; 0 until it first has. */
  private waitUntil: number | undefined = 0;

  constructor(
    readonly address: Address,
    private readonly tls: ClientTls | undefined,
    private readonly credentials: Credentials | undefined,
  ) {
    this.configured = { host: address.url.host, 'user-agent': USER_AGENT, ...address.headers };
  }

  /** Resolves when the response's headers are in, after redirects and logins. Rejects with a Failure. */
  async send(outgoing: Outgoing): Promise<IncomingMessage> {
    const { credentials, address } = this;
    const { cancel, cookies } = outgoing;
    const dialer = this.dialer ?? (await this.dial());
    let url = outgoing.url ?? address.url;
    for (let redirects = 0, refusals = 0; ; ) {
      const pending = address.confidential ? credentials?.headers(outgoing.method, url) : undefined;
      const authorization = pending instanceof Promise ? await cancel.race(pending) : pending;
      const response = await this.exchange(dialer, url, outgoing, authorization).catch((error) =>
        this.outlast(error, outgoing, () => this.exchange(dialer, url, outgoing, authorization)),
      );
      this.waitUntil = undefined;
      const { statusCode: status = 0, headers } = response;
      if (cookies && headers['set-cookie']) await cookies.store(url, headers['set-cookie']);
      if (status < 300) return response;
      if ((status === 307 || status === 308) && headers.location && redirects++ < MAX_REDIRECTS) {
        response.resume();
        url = this.onOrigin(headers.location, url, 'redirects to');
      } else if ((status === 401 || status === 403) && credentials && refusals++ < MAX_CHALLENGES) {
        if (!address.confidential && status === 401) {
          response.resume();
          throw new Failure('unauthenticated', `The server wants a login. ${PLAIN_HTTP}`, { status: 502 });
        }
        const again = address.confidential && credentials.challenged(status, headers, authorization ?? {}, refusals);
        if (!again || !(await cancel.race(again).catch((error) => discard(response, error)))) return response;
        response.resume();
      } else return response;
    }
  }

  /** A URL that the server named. Throws a Failure if it is on another origin, where our headers must not go. */
  onOrigin(location: string, base: URL, verb: string): URL {
    const url = URL.canParse(location, base.href) ? new URL(location, base) : undefined;
    if (url?.origin === this.address.url.origin) return url;
    throw new Failure('unavailable', `The server ${verb} another origin, which is not followed`, {
      cause: url?.origin,
    });
  }

  async close(): Promise<void> {
    this.waitUntil = 0;
    this.dialer?.options.agent.destroy();
    await this.credentials?.close();
  }

  /** Connects again while the server may be restarting. Nothing was sent, so nothing runs twice. */
  private async outlast(
    error: Failure,
    outgoing: Outgoing,
    retry: () => Promise<IncomingMessage>,
    backoff = new Backoff(250),
  ): Promise<IncomingMessage> {
    if (outgoing.method !== 'POST' || error.mayHaveRun || !isRefused(error)) throw error;
    this.waitUntil ??= performance.now() + RESTART_TIME;
    if (performance.now() >= this.waitUntil) throw error;
    await outgoing.cancel.sleep(backoff.next());
    return retry().catch((next) => this.outlast(next, outgoing, retry, backoff));
  }

  private async dial(): Promise<Dialer> {
    this.dialing ??= dialerFor(this.address.url, this.tls, this.address.socketPath);
    this.dialer = await this.dialing.catch((cause) => {
      throw new Failure('unavailable', 'The TLS or proxy settings for the server cannot be used', { cause });
    });
    return this.dialer;
  }

  /** Names and values in turn. A request's own headers win over the credentials', and those over the configured ones. */
  private headerList(url: URL, { headers, body, cookies }: Outgoing, authorization: HttpHeaders = NONE): string[] {
    const { configured } = this;
    const list = body === undefined ? [] : ['content-length', `${body.length}`];
    const add = (name: string, value: HttpHeaders[string]): unknown =>
      !COMPUTED.includes(name) && value !== undefined && list.push(name, `${value}`);
    for (const name in headers) add(name, headers[name]);
    for (const name in authorization) if (!(name in headers)) add(name, authorization[name]);
    for (const name in configured) if (!(name in headers || name in authorization)) add(name, configured[name]);
    const given = headers.cookie ?? authorization.cookie ?? configured.cookie;
    const stored = cookies?.header(url);
    if (given || stored) list.push('cookie', [given, stored].filter(Boolean).join('; '));
    return list;
  }

  private exchange(
    dialer: Dialer,
    url: URL,
    outgoing: Outgoing,
    authorization: HttpHeaders | undefined,
  ): Promise<IncomingMessage> {
    const { method, body, cancel } = outgoing;
    return new Promise((resolve, reject) => {
      if (cancel.reason) throw cancel.reason;
      const headers = dialer.headers(this.headerList(url, outgoing, authorization));
      const { port, pathname, search } = url;
      const host = addressOf(url);
      // A spread here would cost a tenth of the whole call.
      const options = Object.assign({ host, port, method, path: pathname + search, headers }, dialer.options);
      const request = dialer.request(options, resolve);
      const abort = (reason: Failure): void => void request.destroy(reason);
      cancel.on(abort);
      request.on('close', () => cancel.off(abort));
      request.on('error', (error: NodeJS.ErrnoException) => {
        if (error instanceof Failure) return reject(error);
        const mayHaveRun = !beforeConnection(error, request);
        const message = mayHaveRun ? 'The connection to the server was lost' : 'The server cannot be reached';
        reject(
          new Failure('unavailable', `${message} (${error.code ?? 'no error code'})`, { mayHaveRun, cause: error }),
        );
      });
      if (!request.reusedSocket) limitConnecting(request);
      request.end(body, 'latin1');
    });
  }
}

function discard(response: IncomingMessage, error: unknown): never {
  response.resume();
  throw error;
}

function limitConnecting(request: ClientRequest): void {
  const timer = setTimeout(() => {
    if (request.socket?.connecting === false) return;
    request.destroy(
      new Failure('unavailable', `The server cannot be reached (no connection in ${CONNECT_TIME / 1000} s)`),
    );
  }, CONNECT_TIME);
  request.on('close', () => clearTimeout(timer));
}
