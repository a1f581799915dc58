import { Json } from '../json/json.js';
import { Cancel, settles } from '../protocol/cancel.js';
import { Code, Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import type { Link } from '../protocol/link.js';
import {
  errorResponse,
  type Notification,
  newRequest,
  type Request,
  type Response,
  resultResponse,
  withParams,
} from '../protocol/message.js';
import {
  CAPABILITIES,
  LOG_LEVEL,
  LOG_LEVELS,
  metaOf,
  modernMeta,
  SERVER_INFO,
  SUBSCRIPTION_ID,
  withoutMeta,
} from '../protocol/meta.js';
import { ACKNOWLEDGED, INITIALIZED, LISTEN, LISTS } from '../protocol/methods.js';
import { type Call, NO_PEER, ownCall, type Peer, type Principal, type Service } from '../protocol/service.js';
import { LATEST_LEGACY, LEGACY } from '../protocol/versions.js';
import { filterOf, resourceTopic, topicsFor, topicsOf } from '../wire/topics.js';
import { undeclared } from './capabilities.js';
import { answerRounds, needsInput } from './input-rounds.js';
import { LegacyResults } from './results.js';
import { olderAsk } from './revisions.js';

/** The handshake waits this long for list changes to be live. */
const LISTEN_TIME = 5000;
const DONE = resultResponse(Json.EMPTY);
const NOT_TAKEN = errorResponse(Code.invalidParams, 'The server did not take the subscription');

/** Makes a modern Service look like a legacy link, for one session. */
export class LegacyOverModern implements Link {
  peer: Peer = NO_PEER;
  readonly closed = new Cancel();
  private readonly results = new LegacyResults();
  /** By topic. */
  private readonly resources = new Map<string, { cancel: Cancel; live: Promise<Response> }>();
  /** What the handshake said, which every modern request repeats. */
  private meta = modernMeta();
  private version = LATEST_LEGACY;

  constructor(
    private readonly modern: Pick<Service, 'request' | 'notify'>,
    /** The latest call's, so that our own requests carry a token that is still good. */
    private principal: Principal,
  ) {
    this.closed.on((reason) => {
      for (const { cancel } of this.resources.values()) cancel.fire(reason);
    });
  }

  request(request: Request, call: Call): Promise<Response> {
    this.principal = call.principal;
    switch (request.method) {
      case 'initialize':
        return this.initialize(request.params, call);
      case 'ping':
        return Promise.resolve(DONE);
      case 'logging/setLevel':
        return Promise.resolve(this.setLevel(request.params.get('level')?.string ?? ''));
      case 'resources/subscribe':
      case 'resources/unsubscribe':
        return call.cancel.race(this.subscribe(request));
      default:
        return this.forward(withParams(request, request.params.with('task', undefined)), call);
    }
  }

  notify(notification: Notification): void {
    if (notification.method === INITIALIZED || notification.method === 'notifications/roots/list_changed') return;
    this.modern.notify(this.stamped(notification), ownCall(this.principal, this.closed));
  }

  async close(): Promise<void> {
    this.closed.fire('The session has ended');
  }

  private stamped<T extends Request | Notification>(message: T): T {
    const own = message.params.get('_meta');
    const meta = own ? this.meta.members.reduce((all, { name, value }) => all.with(name, value), own) : this.meta;
    return withParams(message, message.params.with('_meta', meta));
  }

  private send(request: Request, call: Call): Promise<Response> {
    return this.modern.request(this.stamped(request), ownCall(call.principal, call.cancel, call.peer));
  }

  /** Puts an ask to the client, if its capabilities and its revision allow. */
  private async ask(ask: Request, cancel: Cancel, peer: Peer): Promise<Response> {
    const missing = undeclared(ask, this.meta.get(CAPABILITIES) ?? Json.EMPTY);
    if (missing || !peer.request) return errorResponse(Code.methodNotFound, `it has not declared ${missing ?? 'that'}`);
    const params = olderAsk(ask.method, ask.params, this.version);
    if (typeof params === 'string') return errorResponse(Code.invalidParams, `${this.version} has no ${params}`);
    return peer.request(withParams(ask, params), cancel);
  }

  private async forward(request: Request, given: Call): Promise<Response> {
    const peer: Peer = {
      notify: (notification) => given.peer.notify(notification),
      request: (ask, cancel) => this.ask(ask, cancel, given.peer),
    };
    const call = ownCall(given.principal, given.cancel, peer);
    let response = await this.send(request, call);
    if (needsInput(response)) response = await answerRounds(request, response, call, (retry) => this.send(retry, call));
    return this.results.translate(request, response, this.version);
  }

  private async initialize(params: Json, call: Call): Promise<Response> {
    const declared = params.get('capabilities') ?? Json.EMPTY;
    const roots = declared.get('roots')?.without(['listChanged']);
    this.meta = modernMeta(declared.without(['tasks']).with('roots', roots), params.get('clientInfo'));
    const response = await this.send(newRequest('server/discover'), call);
    const { result } = response;
    if (!result) return response;
    const capabilities = result.get('capabilities') ?? Json.EMPTY;
    // A legacy server sends every log until it is told a level; a modern one sends none.
    if (capabilities.get('logging')) this.setLevel('debug');
    const lists = LISTS.filter((list) => capabilities.get(list.name)?.get('listChanged')?.value === true);
    if (lists.length > 0)
      await settles(
        this.listen(
          lists.map((list) => list.changed),
          this.closed,
        ),
        LISTEN_TIME,
      );
    const asked = params.get('protocolVersion')?.string ?? '';
    if (LEGACY.includes(asked)) this.version = asked;
    return resultResponse(
      withoutMeta(result.without(['resultType', 'supportedVersions', 'ttlMs', 'cacheScope']), [SERVER_INFO])
        .with('protocolVersion', this.version)
        .with('capabilities', capabilities)
        .with('serverInfo', metaOf(result).get(SERVER_INFO) ?? FERRY),
    );
  }

  private setLevel(level: string): Response {
    if (!LOG_LEVELS.includes(level))
      return errorResponse(Code.invalidParams, `"level" must be one of ${LOG_LEVELS.join(', ')}`);
    this.meta = this.meta.with(LOG_LEVEL, level);
    return DONE;
  }

  private async subscribe({ method, params }: Request): Promise<Response> {
    const uri = params.get('uri')?.string;
    if (uri === undefined) return errorResponse(Code.invalidParams, '"uri" must be a string');
    const topic = resourceTopic(uri);
    let resource = this.resources.get(topic);
    if (method === 'resources/unsubscribe') {
      resource?.cancel.fire('Unsubscribed');
      return DONE;
    }
    if (!resource) {
      const cancel = new Cancel();
      resource = { cancel, live: this.listen([topic], cancel) };
      this.resources.set(topic, resource);
      cancel.on(() => this.resources.delete(topic));
    }
    const { cancel, live } = resource;
    const response = await live.catch((error) => Failure.from(error).toResponse());
    if (response.error) cancel.fire('The subscription failed');
    return response;
  }

  /** Resolves when the subscription is live, or with the reason why it is not. It lasts until `cancel` fires. */
  private listen(topics: readonly string[], cancel: Cancel): Promise<Response> {
    return new Promise((resolve, reject) => {
      const notify = (notification: Notification): void => {
        const { method, params } = notification;
        if (method === ACKNOWLEDGED) {
          resolve(topicsOf(params).size > 0 ? DONE : NOT_TAKEN);
          return;
        }
        // A change can match a resource and one that it is a part of. The client hears of it once.
        const first = topicsFor(notification).find((topic) => this.resources.has(topic));
        if (first === undefined || topics.includes(first)) {
          this.peer.notify(withParams(notification, withoutMeta(params, [SUBSCRIPTION_ID])));
        }
      };
      const request = newRequest(LISTEN, Json.object({ notifications: filterOf(topics) }));
      this.send(request, ownCall(this.principal, cancel, { notify })).then(resolve, reject);
    });
  }
}
