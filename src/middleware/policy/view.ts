import { Json } from '../../json/json.js';
import { ambiguousKey } from '../../json/keys.js';
import { ambiguityMessage } from '../../protocol/decode.js';
import { Failure } from '../../protocol/errors.js';
import { type Notification, type Request, type Response, withParams, withResult } from '../../protocol/message.js';
import { RESOURCE_UPDATED } from '../../protocol/methods.js';
import type { Principal } from '../../protocol/service.js';
import type { Target } from '../target.js';
import type { Rulebook, Subject } from './rulebook.js';
import { readTemplate, readUri } from './uris.js';

const READ = 'resources/read';
const COMPLETE = 'completion/complete';
const SUBSCRIPTIONS = 'resourceSubscriptions';
/** A server offers at most this many completions. */
const MAX_COMPLETIONS = 100;
/** Each URI is read in many ways, and no other request is served meanwhile. */
const MAX_SUBSCRIPTIONS = 1000;

export function forbidden({ kind }: Pick<Target, 'kind'>): Failure {
  return new Failure('forbidden', `Policy does not allow this ${kind ?? 'request'}`);
}

/** A member of `params` that is decided on. Throws a Failure if a server could read it otherwise. */
function decisive(params: Json, name: string, keys: readonly string[]): Json {
  const object = params.get(name) ?? Json.EMPTY;
  const key = ambiguousKey(object, keys);
  if (key !== undefined) throw new Failure('invalid', ambiguityMessage(key));
  return object;
}

function keeping(object: Json, key: string, keep: (item: Json) => boolean): Json {
  const items = object.get(key)?.items ?? [];
  const kept = items.filter(keep);
  return kept.length === items.length ? object : object.with(key, Json.array(kept));
}

/** What one principal may see of a server: the rules, applied to the messages that name things indirectly. */
export class View {
  constructor(
    private readonly book: Rulebook,
    private readonly principal: Principal,
    private readonly subject: (method: string, name: string | undefined) => Subject,
  ) {}

  /** A listen request less the resources that are denied. Throws a Failure. */
  narrowed(request: Request): Request {
    const filter = decisive(request.params, 'notifications', [SUBSCRIPTIONS]);
    if ((filter.get(SUBSCRIPTIONS)?.type ?? 'array') !== 'array') {
      throw new Failure('invalid', `"${SUBSCRIPTIONS}" must be an array`);
    }
    if (this.book.namesResources && (filter.get(SUBSCRIPTIONS)?.items.length ?? 0) > MAX_SUBSCRIPTIONS) {
      throw new Failure('invalid', `Under policy, a subscription can name at most ${MAX_SUBSCRIPTIONS} resources`);
    }
    const kept = keeping(filter, SUBSCRIPTIONS, (uri) => this.maySubscribe(uri.string));
    return kept === filter ? request : withParams(request, request.params.with('notifications', kept));
  }

  /** Whoever may not read a resource may not learn when it changes. */
  maySubscribe(uri: string | undefined): boolean {
    const subject = this.subject(READ, uri);
    const readings = this.book.namesResources && subject.name !== undefined ? readUri(subject.name) : undefined;
    if (this.book.namesResources && !readings) return false;
    const permits = (method: string): boolean => this.book.permits({ ...subject, method, readings }, this.principal);
    return permits(READ) && permits('resources/subscribe');
  }

  /** A subscription to a folder also brings changes to what is in it. */
  mayHear({ method, params }: Notification): boolean {
    return method !== RESOURCE_UPDATED || this.maySubscribe(params.get('uri')?.string);
  }

  /** Both members of `ref` count, whatever its `type` says. Throws a Failure. */
  mayComplete({ params }: Request): boolean {
    const ref = decisive(params, 'ref', ['type', 'name', 'uri']);
    const [name, uri] = [ref.get('name'), ref.get('uri')];
    const subjects = [name && this.subject('prompts/get', name.string), uri && this.template(uri.string)];
    const permits = (subject: Subject): boolean =>
      this.book.permits(subject, this.principal) && this.book.permits({ ...subject, method: COMPLETE }, this.principal);
    return (name ?? uri) !== undefined && subjects.every((subject) => !subject || permits(subject));
  }

  /** A response less what is denied. */
  filtered(request: Request, response: Response): Response {
    if (!response.result) return response;
    let result = this.visible(request, response.result);
    // A cache between us and the clients must not hand one principal's answer to another.
    if (this.book.personal && result.get('cacheScope')) result = result.with('cacheScope', 'private');
    return result === response.result ? response : withResult(response, result);
  }

  private visible({ method, params }: Request, result: Json): Json {
    const readable = (item: Json): boolean => this.may(READ, item.get('uri')?.string);
    switch (method) {
      case 'tools/list':
        return keeping(result, 'tools', (tool) => this.may('tools/call', tool.get('name')?.string));
      case 'prompts/list':
        return keeping(result, 'prompts', (prompt) => this.may('prompts/get', prompt.get('name')?.string));
      case 'resources/list':
        return keeping(result, 'resources', readable);
      case 'resources/templates/list':
        return keeping(result, 'resourceTemplates', (template) =>
          this.book.permits(this.template(template.get('uriTemplate')?.string), this.principal),
        );
      case READ:
        return this.book.namesResources ? keeping(result, 'contents', readable) : result;
      case COMPLETE:
        return this.book.namesResources ? this.completions(params, result) : result;
      default:
        return result;
    }
  }

  /** Completing `file:///{path}` would name the files that are denied. */
  private completions(params: Json, result: Json): Json {
    const uri = params.get('ref')?.get('uri')?.string;
    const completion = result.get('completion');
    if (uri === undefined || !completion) return result;
    const variable = decisive(params, 'argument', ['name']).get('name')?.string ?? '';
    const given = decisive(params, 'context', ['arguments']).get('arguments')?.members ?? [];
    const values = new Map(given.map(({ name, value }) => [name, value.string ?? '']));
    let seen = 0;
    const kept = keeping(completion, 'values', ({ string = '' }) => {
      if (++seen > MAX_COMPLETIONS) return false;
      return this.book.permits(this.template(uri, values.set(variable, string)), this.principal);
    });
    return kept === completion ? result : result.with('completion', kept.without(['total']));
  }

  private may(method: string, name: string | undefined): boolean {
    return this.book.permits(this.subject(method, name), this.principal);
  }

  private template(text: string | undefined, values?: ReadonlyMap<string, string>): Subject {
    const subject = this.subject(READ, text);
    const readings = subject.name === undefined ? undefined : readTemplate(subject.name, values);
    return readings ? { ...subject, readings } : { ...subject, name: undefined };
  }
}
