/** Streamable HTTP, revisions 2025-03-26 to 2025-11-25, as a client. */
import type { IncomingMessage } from 'node:http';
import type { Json } from '../json/json.js';
import { type Cancel, settles, within } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import { header } from '../protocol/exchange.js';
import { encode, errorMessage, type Message, newRequest, type Request } from '../protocol/message.js';
import { INITIALIZED } from '../protocol/methods.js';
import type { Call } from '../protocol/service.js';
import { Backoff } from '../wire/backoff.js';
import { EVENT_STREAM, type EventReader } from '../wire/events.js';
import {
  asError,
  cutOff,
  failureOf,
  HttpLink,
  isEventStream,
  isModernError,
  isOk,
  POST_HEADERS,
  type Refusal,
  refusesEra,
  wantsSession,
} from './http-link.js';

/** Tries in a row that open no stream, before a call whose stream broke is failed. */
const MAX_RESUMES = 8;
/** The first calls wait this long for the GET stream, where their notifications may go. Some servers answer it late. */
const LISTEN_WAIT = 250;
const HANDSHAKE_WAIT = 10_000;
const DELETE_TIME = 2000;
/** A server's `retry` is kept within these, so that it neither spins us nor stalls us. */
const RETRY = { least: 50, most: 60_000 };

function pause(events: EventReader, backoff: Backoff): number {
  const own = backoff.next();
  return events.retry === undefined ? own : Math.min(RETRY.most, Math.max(RETRY.least, events.retry, own));
}

/** Whether a later GET may be served. 409 says that the server has yet to see our last stream close. */
function mayPass({ status }: Refusal): boolean {
  return status >= 500 || [408, 409, 429].includes(status);
}

export class SessionLink extends HttpLink {
  stateless = false;
  /** True if the URL turned down `initialize` as an HTTP+SSE server would. */
  maybeSse = false;
  /** What names the session and its revision, on every request after `initialize`. */
  private readonly session: Record<string, string> = {};
  /** The same, with a POST's own. */
  private readonly posting: Record<string, string> = { ...POST_HEADERS };
  private initializeId: Json | undefined = undefined;
  /** Messages go out on separate connections, so the rest wait here until `initialized` has arrived. */
  private barrier: Promise<unknown> | undefined = undefined;

  override async close(): Promise<void> {
    const live = !this.closed.reason && this.session['mcp-session-id'] !== undefined;
    await super.close();
    if (!live) return;
    await within(DELETE_TIME, 'No answer', (cancel) => this.fetch('DELETE', this.session, cancel)).then(
      (response) => response.resume(),
      () => this.context.log.debug('The session could not be deleted'),
    );
  }

  protected transmit(message: Message, call: Call | undefined): void {
    const send = (): Promise<void> =>
      message.kind === 'request' ? this.post(message, call as Call) : this.deliver(this.posting, encode(message));
    const sent = this.barrier ? this.barrier.then(send) : send();
    this.watch(sent, message.kind === 'request' ? message.id : undefined);
    if (message.kind !== 'notification' || message.method !== INITIALIZED) return;
    this.barrier = settles(sent, HANDSHAKE_WAIT)
      .then(() => settles(new Promise<void>((opened) => this.listen(opened).catch(() => {})), LISTEN_WAIT))
      .then(() => {
        this.barrier = undefined;
      });
  }

  protected override receive(message: Message, related?: Json): void {
    if (message.kind === 'response' && this.initializeId && message.id?.bytes === this.initializeId.bytes) {
      const version = message.result?.get('protocolVersion')?.string;
      if (version !== undefined && /^[\w.-]+$/.test(version)) this.sendAlways('mcp-protocol-version', version);
    }
    super.receive(message, related);
  }

  private sendAlways(name: string, value: string): void {
    this.session[name] = value;
    this.posting[name] = value;
  }

  private async post(request: Request, call: Call): Promise<void> {
    const opening = request.method === 'initialize';
    const response = await this.fetch('POST', this.posting, call.cancel, encode(request));
    if (!isOk(response)) return this.refused(request, await this.readRefusal(response), call.cancel);
    if (opening) {
      const id = header(response.headers, 'mcp-session-id');
      if (id !== undefined) this.sendAlways('mcp-session-id', id);
      this.stateless = id === undefined;
      this.initializeId = request.id;
    }
    const events = await this.readAnswer(response, request, call);
    if (events && this.isOpen(request)) await this.resume(request, events, call.cancel);
    if (this.isOpen(request)) throw cutOff();
  }

  private async refused(request: Request, refusal: Refusal, cancel: Cancel): Promise<void> {
    if (request.method === 'initialize') {
      if (!refusesEra(refusal)) throw failureOf(refusal);
      this.maybeSse = !isModernError(refusal.error);
      this.answerWith(request, asError(refusal));
      return;
    }
    const own =
      this.seemsLost(refusal) &&
      (await this.concernsOnly(request, refusal, newRequest('tools/list'), this.posting, cancel));
    if (!own && this.sessionLost(refusal)) throw this.closed.reason;
    if (!this.answers(refusal, request)) throw failureOf(refusal);
    this.answerWith(request, asError(refusal));
  }

  /** A server that is now modern misses the `_meta` of a modern request. */
  private seemsLost(refusal: Refusal): boolean {
    const { status, error } = refusal;
    const upgraded =
      status === 400 && error !== undefined && (isModernError(error) || /_meta/.test(errorMessage(error)));
    return status === 404 ? !this.stateless : upgraded || wantsSession(refusal);
  }

  private sessionLost(refusal: Refusal): boolean {
    const lost = this.seemsLost(refusal);
    if (lost) this.closed.fire(new Failure('unavailable', 'The server no longer knows our session'));
    return lost;
  }

  private get(events: EventReader, cancel: Cancel): Promise<IncomingMessage | undefined> {
    const headers = { accept: EVENT_STREAM, ...this.session, ...(events.lastId && { 'last-event-id': events.lastId }) };
    return this.fetch('GET', headers, cancel).catch(() => undefined);
  }

  private async resume(request: Request, events: EventReader, cancel: Cancel): Promise<void> {
    const backoff = new Backoff();
    for (let tries = 0; events.lastId !== undefined && this.isOpen(request) && tries < MAX_RESUMES; tries++) {
      await cancel.sleep(pause(events, backoff));
      const response = await this.get(events, cancel);
      if (!response) continue;
      if (isEventStream(response)) {
        // A server need not end a resumed stream after the answer.
        const { lastId } = events;
        const reading = this.readEvents(response, events);
        response.on('data', () => this.isOpen(request) || response.destroy());
        await reading;
        tries = -1;
        if (events.lastId !== lastId) backoff.reset();
      } else {
        const refusal = await this.readRefusal(response);
        if (this.sessionLost(refusal) || !mayPass(refusal)) return;
      }
    }
  }

  /** Keeps the GET stream open for as long as the link lasts. */
  private async listen(opened: () => void): Promise<void> {
    const events = this.eventReader(undefined);
    const backoff = new Backoff(30_000);
    for (let served = false; ; await this.closed.sleep(pause(events, backoff))) {
      const response = await this.get(events, this.closed);
      opened();
      if (response && isEventStream(response)) {
        const since = performance.now();
        served = true;
        await this.readEvents(response, events);
        if (performance.now() - since > 1000) backoff.reset();
      } else if (response) {
        const refusal = await this.readRefusal(response);
        // A server with no GET stream should say 405. Many say 404, or serve a page.
        if (served ? this.sessionLost(refusal) : !mayPass(refusal)) return;
        if (refusal.status === 405) return served ? this.closed.fire(failureOf(refusal)) : undefined;
        if (refusal.status === 400) events.lastId = undefined;
      }
    }
  }
}
