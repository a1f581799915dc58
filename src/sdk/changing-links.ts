/** How changes reach an SDK server's clients in each era: those that it sends, and those of `source.notify`. */
import type { Changes } from '../embedded/changes.js';
import { ownListens } from '../embedded/listens.js';
import type { LegacyListens } from '../eras/legacy-listens.js';
import { Json } from '../json/json.js';
import { Code } from '../protocol/errors.js';
import {
  errorCode,
  type Message,
  type Notification,
  type Request,
  type Response,
  resultResponse,
} from '../protocol/message.js';
import { LISTEN, LISTS, RESOURCE_UPDATED, subscribedAs } from '../protocol/methods.js';
import type { Call, Context } from '../protocol/service.js';
import { ServerLink } from './server-link.js';
import type { SdkServer } from './types.js';

const CHANGES: readonly string[] = [...LISTS.map((list) => list.changed), RESOURCE_UPDATED];

/** The SDK serves `subscriptions/listen` in its entry points, not in the server. */
export class ModernServerLink extends ServerLink {
  private listens: LegacyListens | undefined = undefined;

  constructor(context: Context, make: () => Promise<SdkServer>, changes: Changes) {
    super(context, 'modern', make);
    changes.follow((change) => this.listens?.deliver(change), this.closed);
  }

  override request(request: Request, call: Call): Promise<Response> {
    return request.method === LISTEN ? this.listen(request, call) : super.request(request, call);
  }

  protected override receive(message: Message, related?: Json): void {
    if (message.kind === 'notification' && CHANGES.includes(message.method)) this.listens?.deliver(message);
    else super.receive(message, related);
  }

  private async listen(request: Request, call: Call): Promise<Response> {
    const core = await call.cancel.race(this.connected);
    if (!core) throw this.closed.reason;
    this.listens ??= ownListens(core.getCapabilities(), this.closed);
    return this.listens.listen(request, call);
  }
}

/** `McpServer` has no handler for `resources/subscribe`, so the subscriptions are kept here. */
export class LegacyServerLink extends ServerLink {
  private readonly subscribed = new Set<string>();
  private capabilities = Json.EMPTY;

  constructor(context: Context, make: () => Promise<SdkServer>, changes: Changes) {
    super(context, 'legacy', make);
    changes.follow((change) => this.wants(change) && this.peer.notify(change), this.closed);
  }

  override request(request: Request, call: Call): Promise<Response> {
    const answer = super.request(request, call);
    if (request.method !== 'initialize' && !request.method.endsWith('subscribe')) return answer;
    return answer.then((response) => this.note(request, response));
  }

  private note({ method, params }: Request, response: Response): Response {
    if (method === 'initialize') this.capabilities = response.result?.get('capabilities') ?? Json.EMPTY;
    const uri = method.startsWith('resources/') ? params.get('uri')?.string : undefined;
    const ours = errorCode(response) === Code.methodNotFound && this.announces('resources', 'subscribe');
    if (uri === undefined || (response.error && !ours)) return response;
    if (method === 'resources/subscribe') this.subscribed.add(uri);
    else this.subscribed.delete(uri);
    return ours ? resultResponse(Json.EMPTY) : response;
  }

  private wants({ method, params }: Notification): boolean {
    const list = LISTS.find(({ changed }) => changed === method);
    if (list) return this.announces(list.name, 'listChanged');
    return subscribedAs(params.get('uri')?.string ?? '').some((uri) => this.subscribed.has(uri));
  }

  private announces(capability: string, flag: string): boolean {
    return this.capabilities.get(capability)?.get(flag)?.value === true;
  }
}
