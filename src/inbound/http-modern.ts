/** Streamable HTTP, revision 2026-07-28. */
import { Cancel } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import type { Exchange } from '../protocol/exchange.js';
import { errorCode, errorResponse, type Message, type Request, type Response, withId } from '../protocol/message.js';
import { CANCELLED, LISTEN } from '../protocol/methods.js';
import { type Call, NO_PEER, type Peer } from '../protocol/service.js';
import { standardMismatch } from '../wire/mirrored.js';
import type { Accepts } from './accept.js';
import type { Dispatcher } from './dispatcher.js';
import { refuseMissingMeta, refuseUnsupported } from './modern.js';
import { type Replies, Reply } from './reply.js';

function statusOf(response: Response, failure: Failure | undefined): number {
  if (response.result) return 200;
  // Proxies and clients send a request again after a 5xx, so what may have run is reported with a 200.
  if (failure) return failure.mayHaveRun ? 200 : failure.status;
  const code = errorCode(response);
  if (code === Code.methodNotFound) return 404;
  return code === Code.headerMismatch || code === Code.missingCapability || code === Code.unsupportedVersion
    ? 400
    : 200;
}

function refuseHeaders(exchange: Exchange, request: Request): Response | undefined {
  const problem = standardMismatch(exchange.headers, request);
  return problem ? errorResponse(Code.headerMismatch, `Header mismatch: ${problem}`) : undefined;
}

export class ModernHttp {
  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly replies: Replies,
  ) {}

  /** Throws a Failure to refuse. */
  post(exchange: Exchange, message: Message, server: string | undefined, accepts: Accepts): void {
    const callOf = (peer: Peer): Call => {
      const { principal, headers } = exchange;
      return { principal, session: undefined, peer, cancel: new Cancel(), headers, server };
    };
    if (message.kind === 'response') throw new Failure('invalid', 'A response needs a session that asked for it');
    if (message.kind === 'notification') {
      // Ids mean nothing beyond their own exchange, so a cancellation could only hit someone else's call.
      if (message.method !== CANCELLED) this.dispatcher.notify(message, callOf(NO_PEER));
      exchange.send(202);
      return;
    }
    if (message.method === LISTEN && !accepts.stream) {
      throw new Failure('invalid', `${LISTEN} needs "Accept: text/event-stream"`, { status: 406 });
    }
    const reply = new Reply(this.replies, exchange, accepts);
    const refusal = refuseMissingMeta(message) ?? refuseHeaders(exchange, message) ?? refuseUnsupported(message);
    if (refusal) {
      reply.respond(withId(refusal, message.id), errorCode(refusal) === Code.methodNotFound ? 404 : 400);
      return;
    }
    const call = callOf(reply);
    reply.onAbort = call.cancel.fire.bind(call.cancel, 'The client closed the response');
    this.dispatcher.request(message, call, (response, failure) => {
      reply.respond(response, statusOf(response, failure), failure);
    });
  }
}
