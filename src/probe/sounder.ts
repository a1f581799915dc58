/** HTTP requests made by hand, for what a link would hide: statuses, headers and silence. */
import type { IncomingMessage } from 'node:http';
import { fromBuffer } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { HttpClient, type Outgoing } from '../outbound/http-client.js';
import { HttpLink, isEventStream, POST_HEADERS } from '../outbound/http-link.js';
import type { Cancel } from '../protocol/cancel.js';
import { describe, Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import { encode, errorCode, type Notification, newRequest, type Request, type Response } from '../protocol/message.js';
import { modernMeta, VERSION } from '../protocol/meta.js';
import type { HttpHeaders } from '../protocol/service.js';
import { MODERN } from '../protocol/versions.js';
import { standardHeaders } from '../wire/mirrored.js';
import type { Examination } from './examination.js';

/** A request to send. It is a POST if it has a message. */
export interface Sounding {
  readonly method?: 'GET' | 'DELETE';
  readonly headers: HttpHeaders;
  readonly message?: Request | Notification;
  readonly url?: URL;
}

export interface Answer {
  readonly status: number;
  readonly headers: IncomingMessage['headers'];
  readonly stream: boolean;
  /** The JSON-RPC error in a body that is not a stream. */
  readonly error: Response | undefined;
}

export function answerText({ status, error }: Answer): string {
  return error ? `HTTP ${status} with error ${errorCode(error)}` : `HTTP ${status}`;
}

export function modernSounding(method: string, params: Json = Json.EMPTY, version = MODERN): Sounding {
  const message = newRequest(method, params.with('_meta', modernMeta(Json.EMPTY, FERRY).with(VERSION, version)));
  return { message, headers: { ...standardHeaders(message), 'mcp-protocol-version': version } };
}

export function withHeaders(sounding: Sounding, headers: HttpHeaders): Sounding {
  return { ...sounding, headers: { ...sounding.headers, ...headers } };
}

/** A client that keeps the last exchange, so that a check can join the session that a link has opened. */
export class WatchedClient extends HttpClient {
  last: { readonly outgoing: Outgoing; readonly response: IncomingMessage } | undefined = undefined;

  override async send(outgoing: Outgoing): Promise<IncomingMessage> {
    this.last = undefined;
    const response = await super.send(outgoing);
    this.last = { outgoing, response };
    return response;
  }
}

/** It is a link only to share the reading of bodies: nothing is transmitted through it. */
export class Sounder extends HttpLink {
  private nextId = 1;

  /** `jar` holds the cookies of a link's session, which a load balancer may route by. */
  constructor(
    readonly exam: Examination,
    client: HttpClient,
    private readonly jar?: Outgoing['cookies'],
  ) {
    super(exam.settings.context, client);
  }

  /** Resolves when the response's headers are in. Rejects with a Failure. */
  open({ method = 'GET', headers, message, url }: Sounding, cancel: Cancel): Promise<IncomingMessage> {
    const common = { url, cancel, cookies: this.jar };
    if (!message) return this.client.send({ ...common, method, headers });
    const body = encode(message.kind === 'request' ? { ...message, id: Json.of(this.nextId++) } : message);
    return this.client.send({ ...common, method: 'POST', headers: { ...POST_HEADERS, ...headers }, body });
  }

  async read(response: IncomingMessage): Promise<Answer> {
    const stream = isEventStream(response);
    const error = stream ? undefined : (await this.readRefusal(response)).error;
    return { status: response.statusCode as number, headers: response.headers, stream, error };
  }

  /** Makes one check. If that gets no answer, or is turned away by a rate limit, a note says so. */
  async check(what: string, sounding: Sounding): Promise<Answer | undefined> {
    this.exam.settings.onStep(`checking ${what}`);
    const answer = await this.exam.attempt(async ({ cancel }) => this.read(await this.open(sounding, cancel)));
    if (!(answer instanceof Failure) && answer.status !== 429) return answer;
    this.exam.report.notes.push(`Not checked: ${what} (${answer instanceof Failure ? describe(answer) : 'HTTP 429'})`);
    return undefined;
  }

  /** The body of a GET, up to about `limit` bytes. */
  document(url: URL, limit: number): Promise<{ status: number; body: string } | Failure> {
    return this.exam.attempt(async ({ cancel }) => {
      const response = await this.open({ url, headers: { accept: 'application/json' } }, cancel);
      let body = '';
      response.on('data', (chunk: Buffer) => {
        body += fromBuffer(chunk);
        if (body.length > limit) response.destroy();
      });
      await new Promise((resolve) => response.on('close', resolve));
      return { status: response.statusCode as number, body };
    });
  }

  protected transmit(): void {}
}
