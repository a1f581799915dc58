import { LRUCache } from 'lru-cache';
import { Json } from '../../json/json.js';
import { Cancel } from '../../protocol/cancel.js';
import { Code, Failure } from '../../protocol/errors.js';
import {
  errorResponse,
  type Notification,
  newRequest,
  type Request,
  type Response,
  withParams,
  withResult,
} from '../../protocol/message.js';
import { MODERN_KEYS, metaOf } from '../../protocol/meta.js';
import { RESOURCE_UPDATED, subscribedAs } from '../../protocol/methods.js';
import { aliasUri, type Owned } from '../../protocol/server-names.js';
import type { Call } from '../../protocol/service.js';
import { allPages } from '../../wire/pages.js';
import { audienceOf } from './fan-out.js';
import { type Group, invalid } from './group.js';
import type { Legs } from './legs.js';
import type { Member } from './member.js';
import { Owners } from './owners.js';

/** However many requests name an unknown URI, the servers are listed once in this time. */
const SURVEY_AGE = 5000;

/** Gives a page of a merged list, and calls `answered` for each server that has such a list. */
export type List = (request: Request, call: Call, answered: (server: string) => void) => Promise<Response>;

/** What a client subscribed to on one server: the server's URIs, each with the client's spellings of it. */
export class Spellings extends Map<string, Set<string>> {
  add(own: string, shown: string): void {
    this.set(own, (this.get(own) ?? new Set<string>()).add(shown));
  }

  /** An update or an acknowledgment, in the client's spelling. */
  outward(notification: Notification, server: string): Notification {
    const { method, params } = notification;
    const filter = params.get('notifications');
    const honored = filter?.get('resourceSubscriptions')?.items;
    if (filter && honored) {
      const shown = honored.flatMap(({ string = '' }) => [...(this.get(string) ?? [])]);
      return withParams(notification, params.with('notifications', filter.with('resourceSubscriptions', shown)));
    }
    const uri = method === RESOURCE_UPDATED ? params.get('uri')?.string : undefined;
    const aliased = uri !== undefined && subscribedAs(uri).some((own) => this.get(own)?.has(aliasUri(server, own)));
    return aliased ? withParams(notification, params.with('uri', aliasUri(server, uri))) : notification;
  }
}

function withUri(item: Json, key: string, show: (uri: string) => string): Json {
  const uri = item.get(key)?.string;
  const shown = uri === undefined ? uri : show(uri);
  return shown === uri ? item : item.with(key, shown);
}

/** The resources of the merged endpoint. */
export class Resources {
  private readonly owners: Owners;
  private readonly surveys = new LRUCache<string, Promise<Set<string>>>({ max: 10_000, ttl: SURVEY_AGE });
  private readonly spellings = new WeakMap<Legs, Map<string, Spellings>>();

  constructor(
    private readonly group: Group,
    private readonly list: List,
  ) {
    this.owners = new Owners((server) => group.members.has(server));
  }

  /** The servers have changed. */
  forget(): void {
    this.surveys.clear();
  }

  /** The owner of a URI. If no server lists it, each that has resources may still serve it. */
  async candidates(uri: string, request: Request, call: Call): Promise<Owned[]> {
    const audience = audienceOf(call);
    const known = this.owners.find(audience, uri);
    if (known) return [known];
    const survey = this.surveys.get(audience) ?? this.survey(request, call);
    if (!this.surveys.has(audience)) this.surveys.set(audience, survey);
    const servers = await call.cancel.race(survey);
    const found = this.owners.find(audience, uri);
    return found
      ? [found]
      : [...this.group.members.keys()].filter((name) => servers.has(name)).map((server) => ({ server, name: uri }));
  }

  async read(request: Request, call: Call): Promise<Response> {
    const uri = request.params.get('uri')?.string;
    if (uri === undefined) return invalid('"uri" must be a string');
    const candidates = await this.candidates(uri, request, call);
    let failure: Failure | undefined;
    for (const { server, name } of candidates) {
      const response = await this.send(server, withParams(request, request.params.with('uri', name)), call).catch(
        Failure.from,
      );
      if (response instanceof Failure) failure ??= response;
      else if (response.result) {
        if (name === uri) this.owners.linked(audienceOf(call), server, uri);
        const contents = name === uri ? undefined : response.result.get('contents');
        const shown = contents?.items.map((item) => withUri(item, 'uri', (own) => aliasUri(server, own)));
        return shown ? withResult(response, response.result.with('contents', Json.array(shown))) : response;
      } else if (candidates.length === 1) return response;
      if (call.cancel.reason) break;
    }
    if (failure) throw failure;
    return this.notFound(uri, call);
  }

  /** `resources/subscribe` and `resources/unsubscribe`. */
  async subscribe(request: Request, call: Call, legs: Legs): Promise<Response> {
    const uri = request.params.get('uri')?.string;
    if (uri === undefined) return invalid('"uri" must be a string');
    const ending = request.method === 'resources/unsubscribe';
    const plain = ending ? legs.members.filter(({ name }) => legs.subscribes(name, uri)) : [];
    const owners =
      plain.length > 0
        ? plain.map(({ name }) => ({ server: name, name: uri }))
        : await this.candidates(uri, request, call);
    const outcomes = await Promise.all(
      owners.map(async ({ server, name }) => {
        const spellings = this.spellingsOf(legs, server);
        const outcome = await this.send(server, withParams(request, request.params.with('uri', name)), call).catch(
          Failure.from,
        );
        if (ending) spellings.delete(name);
        else if (!(outcome instanceof Failure) && outcome.result) spellings.add(name, uri);
        return outcome;
      }),
    );
    const outcome = outcomes.find((each) => !(each instanceof Failure) && each.result) ?? outcomes[0];
    if (outcome instanceof Failure) throw outcome;
    return outcome ?? this.notFound(uri, call);
  }

  spellingsOf(legs: Legs, server: string): Spellings {
    const all = this.spellings.get(legs) ?? new Map<string, Spellings>();
    const own = all.get(server) ?? new Spellings();
    this.spellings.set(legs, all.set(server, own));
    return own;
  }

  /** An item of a server's list of resources, templates or tools, with its URI as the client is to use it. */
  show(key: string, item: Json, server: string, audience: string): Json {
    const { owners } = this;
    if (key === 'resources') return withUri(item, 'uri', (uri) => owners.listed(audience, server, uri));
    if (key === 'resourceTemplates')
      return withUri(item, 'uriTemplate', (uri) => owners.template(audience, server, uri));
    // MCP Apps: a tool names the resource that is its interface.
    const ui = metaOf(item).get('ui');
    if (!ui?.get('resourceUri')) return item;
    return item.with(
      '_meta',
      metaOf(item).with(
        'ui',
        withUri(ui, 'resourceUri', (uri) => owners.listed(audience, server, uri)),
      ),
    );
  }

  /** A tool's or a prompt's result, with each link in it leading back to the same server. */
  withLinks(response: Response, server: string, call: Call): Response {
    const { result } = response;
    const key = result?.get('content') ? 'content' : 'messages';
    const items = result?.get(key);
    if (!result || !items?.bytes.includes('"resource_link"')) return response;
    const link = (block: Json): Json =>
      block.get('type')?.string === 'resource_link'
        ? withUri(block, 'uri', (uri) => this.owners.linked(audienceOf(call), server, uri))
        : block;
    const message = (item: Json): Json => item.with('content', link(item.get('content') ?? Json.EMPTY));
    return withResult(response, result.with(key, Json.array(items.items.map(key === 'content' ? link : message))));
  }

  private async send(server: string, request: Request, call: Call): Promise<Response> {
    const member: Member | undefined = this.group.members.get(server);
    if (!member) throw new Failure('not-found', 'The server was removed');
    return this.group.sendTagging(member, request, call);
  }

  private notFound(uri: string, { session }: Call): Response {
    return errorResponse(session ? Code.resourceNotFound : Code.invalidParams, 'Resource not found', { uri });
  }

  /** Lists everything as the client would, which notes the owners. Gives the servers that have resources. */
  private async survey(request: Request, given: Call): Promise<Set<string>> {
    const servers = new Set<string>();
    const meta = given.session
      ? undefined
      : Json.fromMembers(metaOf(request.params).members.filter(({ name }) => MODERN_KEYS.includes(name)));
    // Others wait for it too, so it does not end with the call that began it.
    const call = { ...given, cancel: new Cancel() };
    const pages = (method: string): Promise<unknown> =>
      allPages('', (params) =>
        this.list(newRequest(method, params.with('_meta', meta)), call, (server) => servers.add(server)),
      );
    await Promise.allSettled([pages('resources/list'), pages('resources/templates/list')]);
    return servers;
  }
}
