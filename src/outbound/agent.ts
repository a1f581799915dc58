/** How connections to one URL are made: directly, through a proxy or over a Unix socket, with or without TLS. */
import http from 'node:http';
import type { ConnectionOptions } from 'node:tls';
import { addressOf, isLoopback } from '../wire/hosts.js';

/** PEM text, as `node:tls` takes it. */
export interface ClientTls {
  /** Authorities to trust beside the built-in ones. */
  ca?: string | Buffer | undefined;
  cert?: string | Buffer | undefined;
  key?: string | Buffer | undefined;
}

export interface Dialer {
  readonly request: typeof http.request;
  /** To add to each request's options. */
  readonly options: http.RequestOptions & { agent: http.Agent };
  /** A list of names and values, in the form that the agent takes. */
  readonly headers: (list: string[]) => http.RequestOptions['headers'];
}

/** Under Node's own 5 s, so that a request is never sent on a connection that the server is closing. */
const POOL = { keepAlive: true, timeout: 4000 };

/** A flat list is written out with no table of its own, but a proxy agent rewrites the request from that table. */
function asTable(list: string[]): Record<string, string | undefined> {
  return Object.fromEntries(list.flatMap((name, index) => (index % 2 === 0 ? [[name, list[index + 1]]] : [])));
}

/** Each part that a plain connection does not need is loaded on demand. */
export async function dialerFor(url: URL, tls: ClientTls = {}, socketPath?: string): Promise<Dialer> {
  const direct = socketPath !== undefined || isLoopback(url.hostname);
  const proxy = direct ? '' : (await import('proxy-from-env')).getProxyForUrl(url.href);
  const headers: Dialer['headers'] = proxy ? asTable : (list) => list;
  if (url.protocol === 'http:') {
    const agent = proxy ? new (await import('http-proxy-agent')).HttpProxyAgent(proxy, POOL) : new http.Agent(POOL);
    return { request: http.request, headers, options: { agent, ...(socketPath && { socketPath }) } };
  }
  const [https, { rootCertificates, createSecureContext, checkServerIdentity }] = await Promise.all([
    import('node:https'),
    import('node:tls'),
  ]);
  const secureContext = createSecureContext({ ...tls, ca: tls.ca && [...rootCertificates, tls.ca] });
  const agent = proxy ? new (await import('https-proxy-agent')).HttpsProxyAgent(proxy, POOL) : new https.Agent(POOL);
  // In a proxy's tunnel, Node would check the certificate of a server named by its address against "localhost".
  const host = addressOf(url);
  const secure: Pick<ConnectionOptions, 'secureContext' | 'checkServerIdentity'> = {
    secureContext,
    checkServerIdentity: (_name, certificate) => checkServerIdentity(host, certificate),
  };
  return {
    request: https.request,
    headers,
    options: { agent, ...(proxy ? secure : { secureContext }), ...(socketPath && { socketPath }) },
  };
}
