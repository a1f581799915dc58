/** HTTP+SSE, revision 2024-11-05, as a client. The link lasts as long as its stream. */
import { toText } from '../json/bytes.js';
import { settles } from '../protocol/cancel.js';
import { Failure } from '../protocol/errors.js';
import { encode, type Message, type Request } from '../protocol/message.js';
import { INITIALIZED } from '../protocol/methods.js';
import type { Call } from '../protocol/service.js';
import { EVENT_STREAM } from '../wire/events.js';
import { failureOf, HttpLink, isEventStream, isOk, POST_HEADERS, refusesEra } from './http-link.js';

const ENDPOINT_WAIT = 10_000;

export class SseLink extends HttpLink {
  private endpoint: URL | undefined = undefined;
  /** Messages go out on separate connections, so the rest wait here until `initialized` has arrived. */
  private barrier: Promise<unknown> = Promise.resolve();

  /** Opens the stream, and says whether the URL is an HTTP+SSE server's. Rejects with a Failure if it cannot tell. */
  async connect(): Promise<boolean> {
    const response = await this.fetch('GET', { accept: EVENT_STREAM }, this.closed);
    if (!isEventStream(response)) {
      const refusal = await this.readRefusal(response);
      if (isOk(response) || refusesEra(refusal)) return false;
      throw failureOf(refusal);
    }
    const announced = new Promise<string>((resolve) => {
      const events = this.eventReader(undefined, (type, data) => type === 'endpoint' && resolve(toText(data)));
      this.readEvents(response, events).then(() => {
        this.end(new Failure('unavailable', "The server's event stream ended", { mayHaveRun: true }));
      });
    });
    await settles(this.closed.race(announced), ENDPOINT_WAIT);
    const location = await Promise.race([announced, undefined]);
    if (location !== undefined)
      this.endpoint = this.client.onOrigin(location, this.client.address.url, 'names an endpoint on');
    return location !== undefined;
  }

  protected transmit(message: Message, call: Call | undefined): void {
    const sent = this.barrier.then(() =>
      message.kind === 'request'
        ? this.post(message, call as Call)
        : this.deliver(POST_HEADERS, encode(message), this.endpoint),
    );
    this.watch(sent, message.kind === 'request' ? message.id : undefined);
    if (message.kind === 'notification' && message.method === INITIALIZED) this.barrier = settles(sent, ENDPOINT_WAIT);
  }

  private async post(request: Request, call: Call): Promise<void> {
    const response = await this.fetch('POST', POST_HEADERS, call.cancel, encode(request), this.endpoint);
    if (isOk(response)) return void response.resume();
    const refusal = await this.readRefusal(response);
    if (refusal.error && this.answers(refusal, request)) return this.answerWith(request, refusal.error);
    const failure = failureOf(refusal);
    if (refusal.status === 404) this.closed.fire(failure);
    throw failure;
  }
}
