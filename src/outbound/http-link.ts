/** What the three HTTP bindings do alike toward a server: reading a response, and telling why it was refused. */
import type { IncomingMessage } from 'node:http';
import { type Bytes, fromBuffer } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { Cancel } from '../protocol/cancel.js';
import { BadMessage, parse, toMessage, tooLarge } from '../protocol/decode.js';
import { Code, describe, Failure } from '../protocol/errors.js';
import { mediaType } from '../protocol/exchange.js';
import {
  encode,
  errorCode,
  errorMessage,
  errorResponse,
  type Request,
  type Response,
  withId,
} from '../protocol/message.js';
import { READ_ONLY } from '../protocol/methods.js';
import type { Call, Context } from '../protocol/service.js';
import { EVENT_STREAM, EventReader } from '../wire/events.js';
import { MessageLink } from '../wire/message-link.js';
import { Cookies } from './cookies.js';
import type { HttpClient, Outgoing } from './http-client.js';

export const POST_HEADERS = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };

/** An HTTP error status, and the JSON-RPC error that came with it, if one did. */
export interface Refusal {
  readonly status: number;
  readonly error: Response | undefined;
  readonly retryAfter: string | undefined;
}

export function isOk(response: IncomingMessage): boolean {
  return (response.statusCode as number) < 300;
}

export function isEventStream(response: IncomingMessage): boolean {
  return isOk(response) && mediaType(response.headers['content-type']) === EVENT_STREAM;
}

/** Whether a server has turned down the very way we speak, which a status about access or health does not show. */
export function refusesEra({ status }: Refusal): boolean {
  return status >= 400 && status < 500 && ![401, 403, 407, 408, 413, 429].includes(status);
}

/** Whether an error has a code that only a modern server gives. */
export function isModernError(error: Response | undefined): boolean {
  const code = error && errorCode(error);
  return code === Code.headerMismatch || code === Code.missingCapability || code === Code.unsupportedVersion;
}

/** The specification answers an unknown session with 404. Servers built on the SDK's examples say 400, and why. */
export function wantsSession({ status, error }: Refusal): boolean {
  if (status !== 400 || !error || isModernError(error) || errorCode(error) === Code.invalidParams) return false;
  return /session|not initialized/i.test(errorMessage(error));
}

export function failureOf({ status, error, retryAfter }: Refusal): Failure {
  const cause = error?.error?.get('message')?.string?.slice(0, 200);
  // As our own status, a 401 would send our caller to log in to us.
  if (status === 401)
    return new Failure('unauthenticated', 'The server wants credentials (HTTP 401)', { status: 502, cause });
  if (status === 403) return new Failure('forbidden', 'The server denied access (HTTP 403)', { cause });
  if (status === 407) return new Failure('unavailable', 'The proxy wants credentials (HTTP 407)');
  if (status === 413) return new Failure('too-large', 'The message is too large for the server (HTTP 413)', { cause });
  const headers: Record<string, string> = retryAfter ? { 'retry-after': retryAfter } : {};
  if (status === 429) return new Failure('rate-limited', 'The server limits the rate (HTTP 429)', { headers, cause });
  return new Failure('unavailable', `The server answered HTTP ${status}`, {
    mayHaveRun: status >= 500,
    headers,
    cause,
  });
}

export function asError(refusal: Refusal): Response {
  return refusal.error ?? errorResponse(Code.invalidRequest, `The server answered HTTP ${refusal.status}`);
}

export function cutOff(): Failure {
  return new Failure('unavailable', "The server's response ended with no answer in it", { mayHaveRun: true });
}

export abstract class HttpLink extends MessageLink {
  private readonly cookies = new Cookies();

  constructor(
    context: Context,
    protected readonly client: HttpClient,
  ) {
    super(context);
  }

  async close(): Promise<void> {
    this.end(new Failure('unavailable', 'The connection to the server was closed', { mayHaveRun: true }));
  }

  protected fetch(
    method: Outgoing['method'],
    headers: Outgoing['headers'],
    cancel: Cancel,
    body?: Bytes,
    url?: URL,
  ): Promise<IncomingMessage> {
    return this.client.send({ method, url, headers, body, cancel, cookies: this.cookies });
  }

  /** Fails a call with whatever kept `work` from answering it. With no call, the cause is only logged. */
  protected watch(work: Promise<void>, id: Json | undefined): void {
    work.catch((error) => {
      if (id) this.calls.fail(id, Failure.from(error));
      else if (!this.closed.reason) this.context.log.warn(`A message did not reach the server: ${describe(error)}`);
    });
  }

  /** Sends what needs no answer. */
  protected async deliver(headers: Outgoing['headers'], body: Bytes, url?: URL): Promise<void> {
    const response = await this.fetch('POST', headers, new Cancel(), body, url);
    if (!isOk(response)) throw failureOf(await this.readRefusal(response));
    response.resume();
  }

  protected isOpen(request: Request): boolean {
    return this.calls.callOf(request.id) !== undefined;
  }

  protected answerWith(request: Request, response: Response): void {
    this.receive(withId(response, request.id));
  }

  /** Whether a refusal carries the server's own answer to the request, to be relayed as it is. */
  protected answers({ error, status }: Refusal, request: Request): boolean {
    const own = error?.id?.bytes === request.id.bytes || isModernError(error);
    return own && status !== 401 && status !== 403 && status !== 429;
  }

  /**
   * Whether a refusal that reads as "I do not know you" is only the server's error for this one request. Some servers
   * give a tool's error an HTTP status, and "no such session" may be the tool's own words: sent again, it would run twice.
   * `check` is a harmless request, which a server that has forgotten us refuses too.
   */
  protected async concernsOnly(
    request: Request,
    { error }: Refusal,
    check: Request,
    headers: Outgoing['headers'],
    cancel: Cancel,
  ): Promise<boolean> {
    if (error?.id?.bytes !== request.id.bytes || READ_ONLY.includes(request.method)) return false;
    const body = encode({ ...check, id: Json.of(`check-${request.id.bytes}`) });
    const response = await this.fetch('POST', headers, cancel, body).catch(() => undefined);
    if (response && !isOk(response)) {
      const refusal = await this.readRefusal(response);
      return !refusesEra(refusal) || (refusal.error !== undefined && errorCode(refusal.error) === Code.methodNotFound);
    }
    response?.destroy();
    return true;
  }

  /** Reads a successful response to its end. `events` is given back for a stream, which may be resumable. */
  protected async readAnswer(
    response: IncomingMessage,
    request: Request,
    call: Call,
  ): Promise<EventReader | undefined> {
    if (isEventStream(response)) {
      const events = this.eventReader(request.id);
      await this.readEvents(response, events);
      return events;
    }
    const body = await readBody(response, this.context.maxMessage);
    if (!call.cancel.reason && body !== '') this.take(body, request.id);
    return undefined;
  }

  protected async readRefusal(response: IncomingMessage): Promise<Refusal> {
    const error = await readBody(response, this.context.maxMessage)
      .then((body) => toMessage(parse(body)))
      .catch(() => undefined);
    const retryAfter = response.headers['retry-after'];
    return {
      status: response.statusCode as number,
      error: error?.kind === 'response' && error.error ? error : undefined,
      retryAfter,
    };
  }

  /** `related` is the request whose stream this is. */
  protected eventReader(related: Json | undefined, onOther?: (type: string, data: Bytes) => void): EventReader {
    const { maxMessage } = this.context;
    return new EventReader(
      maxMessage,
      (type, data) => (type === 'message' ? this.take(data, related) : onOther?.(type, data)),
      (ends) => this.take(tooLarge(ends, maxMessage), related),
    );
  }

  /** Resolves when the stream ends, however it does. */
  protected readEvents(response: IncomingMessage, events: EventReader): Promise<void> {
    const feed = events.open();
    return new Promise((resolve) => {
      if (response.destroyed) resolve();
      response.on('data', (chunk: Buffer) => feed(fromBuffer(chunk))).on('close', resolve);
    });
  }

  private take(body: Bytes | BadMessage, related: Json | undefined): void {
    try {
      if (body instanceof BadMessage) throw body;
      const json = parse(body);
      // An error with no id can only be about the request that this response is for.
      const anonymous = related && json.get('error') && (json.get('id')?.type ?? 'null') === 'null';
      this.receiveJson(anonymous ? json.with('id', related) : json, related);
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      this.receiveBroken(related && !error.id ? new BadMessage(error.message, related, true) : error);
    }
  }
}

function readBody(response: IncomingMessage, limit: number): Promise<Bytes> {
  return new Promise((resolve, reject) => {
    let text = '';
    if (response.destroyed) reject(cutOff());
    response.on('data', (chunk: Buffer) => {
      text += fromBuffer(chunk);
      if (text.length <= limit) return;
      const reason = `The server's response cannot be relayed. ${tooLarge('', limit).message}`;
      reject(new Failure('unavailable', reason, { mayHaveRun: true }));
      response.destroy();
    });
    response.on('end', () => resolve(text as Bytes)).on('error', () => reject(cutOff()));
  });
}
