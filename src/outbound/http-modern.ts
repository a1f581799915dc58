/** Streamable HTTP, revision 2026-07-28, as a client. */
import { Json } from '../json/json.js';
import { Failure } from '../protocol/errors.js';
import { encode, type Message, newRequest, type Request, withResult } from '../protocol/message.js';
import { modernMeta } from '../protocol/meta.js';
import { CANCELLED } from '../protocol/methods.js';
import type { Call, HttpHeaders } from '../protocol/service.js';
import { standardHeaders } from '../wire/mirrored.js';
import { PARAM_PREFIX } from '../wire/tool-mirrors.js';
import {
  asError,
  cutOff,
  failureOf,
  HttpLink,
  isOk,
  POST_HEADERS,
  type Refusal,
  refusesEra,
  wantsSession,
} from './http-link.js';

export class ModernHttpLink extends HttpLink {
  readonly mirrorsHeaders = true;
  /** True once the server has taken a request. A refusal of `server/discover` then means that it has changed. */
  private proven = false;

  protected transmit(message: Message, call: Call | undefined): void {
    if (message.kind === 'request') this.watch(this.post(message, call as Call), message.id);
    // Closing the response is the cancellation, and a modern server asks nothing that needs a response.
    else if (message.kind === 'notification' && message.method !== CANCELLED) {
      this.watch(this.deliver({ ...POST_HEADERS, ...standardHeaders(message) }, encode(message)), undefined);
    }
  }

  /** A client must take a result with no `resultType` as complete, and as a server we must send one. */
  protected override receive(message: Message, related?: Json): void {
    if (message.kind === 'response' && message.result && !message.result.get('resultType')) {
      super.receive(withResult(message, message.result.with('resultType', 'complete')), related);
    } else super.receive(message, related);
  }

  private async post(request: Request, call: Call): Promise<void> {
    const headers: Record<string, HttpHeaders[string]> = Object.assign(standardHeaders(request), POST_HEADERS);
    for (const name in call.headers) if (name.startsWith(PARAM_PREFIX)) headers[name] = call.headers[name];
    const response = await this.fetch('POST', headers, call.cancel, encode(request)).catch((error) => {
      // A server that was away may come back as another one: the next link asks again what it speaks.
      if (error instanceof Failure && error.kind === 'unavailable' && !error.mayHaveRun) this.closed.fire(error);
      throw error;
    });
    if (isOk(response)) {
      this.proven = true;
      await this.readAnswer(response, request, call);
      if (this.isOpen(request)) throw cutOff();
      return;
    }
    const refusal = await this.readRefusal(response);
    const probing = request.method === 'server/discover' && !this.proven;
    if (probing ? refusesEra(refusal) : await this.isAnswer(refusal, request, call))
      return this.answerWith(request, asError(refusal));
    const failure = failureOf(refusal);
    if (refusesEra(refusal)) this.closed.fire(failure);
    throw failure;
  }

  /** A server that is now legacy wants a session. */
  private async isAnswer(refusal: Refusal, request: Request, call: Call): Promise<boolean> {
    if (!wantsSession(refusal)) return this.answers(refusal, request);
    const check = newRequest('tools/list', Json.object({ _meta: modernMeta() }));
    return this.concernsOnly(request, refusal, check, { ...POST_HEADERS, ...standardHeaders(check) }, call.cancel);
  }
}
