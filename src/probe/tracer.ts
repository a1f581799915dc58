/** Turns the messages on both sides into records: paired, timed, and compared across the bridge. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { LRUCache } from 'lru-cache';
import { toText } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { encode, errorCode, idKey, type Message, type Request, type Response } from '../protocol/message.js';
import { CANCELLED, nameKey } from '../protocol/methods.js';
import { type Middleware, type Trace, wrap } from '../protocol/service.js';
import { requestChanges, responseChanges } from './changes.js';
import { redact } from './redact.js';

/** Beyond this many open requests, or sessions, the oldest lose their timing or their number. */
const REMEMBERED = 10_000;
const MAX_NAME = 128;

/** One message on one wire. */
export interface TraceRecord {
  /** The version of this format. */
  format: 1;
  time: string;
  side: 'client' | 'server';
  /** `in` is toward the bridge. */
  direction: 'in' | 'out';
  /** Numbers the sessions, children and connections of one side. */
  wire: number;
  kind: 'request' | 'notification' | 'response';
  /** The id, as JSON text. */
  id?: string | undefined;
  /** For a response, that of its request. */
  method?: string | undefined;
  /** The tool or prompt. */
  name?: string | undefined;
  /** `result`, `tool error`, `error -32601`, `input_required` or `task`. */
  outcome?: string | undefined;
  /** Since the request that this answers. */
  ms?: number | undefined;
  bytes: number;
  /** The client's request that a request to the server was sent for. */
  cause?: { wire: number; id: string } | undefined;
  /** What the bridge did: `+name` added, `-name` removed, `~name` changed, or a phrase. */
  translated?: string[] | undefined;
  /** The `params`, `result` or `error` as JSON text, less credentials. Only with `bodies`. */
  body?: string | undefined;
}

export interface TracerOptions {
  /** Adds each message's body, which holds users' data. */
  bodies?: boolean | undefined;
  /** Values to hide in bodies, beside callers' tokens and whatever looks like a credential. */
  secrets?: readonly string[] | undefined;
}

/** A request that has not been answered. */
interface Open {
  readonly request: Request;
  readonly wire: number;
  readonly since: number;
  readonly cause: Open | undefined;
  /** For a client's request: the server's latest answer to the same method. */
  upstream?: Response | undefined;
  token?: string | undefined;
  done?: boolean;
}

function short(text: string): string {
  return text.slice(0, MAX_NAME);
}

function idText(id: Json): string {
  return short(toText(id.bytes));
}

function outcomeOf(response: Response): string {
  if (!response.result) return `error ${errorCode(response)}`;
  const type = response.result.get('resultType')?.string;
  if (type === 'input_required' || type === 'task') return type;
  return response.result.get('isError')?.bytes === 'true' ? 'tool error' : 'result';
}

class Tracer {
  /** The client's request on whose behalf the current code runs. */
  private readonly causes = new AsyncLocalStorage<Open | undefined>();
  /** A client's requests, by the very id object, which its response carries too: two clients may use one id. */
  private readonly received = new WeakMap<Json, Open>();
  private readonly open = new LRUCache<string, Open>({ max: REMEMBERED });
  private readonly wires = new WeakMap<object, number>();
  private readonly sessions = new LRUCache<string, number>({ max: REMEMBERED });
  private readonly counts = { client: 0, server: 0 };

  constructor(
    private readonly write: (record: TraceRecord) => void,
    private readonly options: TracerOptions,
  ) {}

  readonly middleware: Middleware = (next) =>
    wrap(next, {
      request: (request, call) => {
        const cause = this.received.get(request.id);
        if (cause) cause.token = call.principal.token;
        return this.causes.run(cause, () => next.request(request, call));
      },
    });

  readonly trace: Trace = (side, direction, message, carrier) => {
    const wire = this.numberOf(side, carrier);
    const time = new Date().toISOString();
    const record: TraceRecord = {
      format: 1,
      time,
      side,
      direction,
      wire,
      kind: message.kind,
      bytes: encode(message).length,
    };
    let open: Open | undefined;
    if (message.kind === 'response') open = this.answered(record, message);
    else if (message.kind === 'request') open = this.asked(record, message);
    else {
      record.method = short(message.method);
      const withdrawn = message.method === CANCELLED && message.params.get('requestId');
      if (withdrawn) this.open.delete(this.keyOf(record, direction, withdrawn));
    }
    if (this.options.bodies) record.body = this.bodyOf(message, (open?.cause ?? open)?.token);
    this.write(record);
  };

  private asked(record: TraceRecord, request: Request): Open {
    const { side, direction, wire } = record;
    const current = side === 'server' && direction === 'out' ? this.causes.getStore() : undefined;
    // A timer that a request once set still runs in its name.
    const cause = current?.done ? undefined : current;
    const open: Open = { request, wire, since: performance.now(), cause };
    if (side === 'client' && direction === 'in') this.received.set(request.id, open);
    else this.open.set(this.keyOf(record, direction, request.id), open);
    this.label(record, request);
    if (cause) {
      record.cause = { wire: cause.wire, id: idText(cause.request.id) };
      record.translated = requestChanges(cause.request, request);
    }
    return open;
  }

  private answered(record: TraceRecord, response: Response): Open | undefined {
    const { id } = response;
    const toClient = record.side === 'client' && record.direction === 'out';
    record.outcome = outcomeOf(response);
    if (!id) return undefined;
    const key = this.keyOf(record, record.direction === 'in' ? 'out' : 'in', id);
    const open = toClient ? this.received.get(id) : this.open.get(key);
    this.open.delete(key);
    record.id = idText(id);
    if (!open) return undefined;
    this.label(record, open.request);
    record.ms = Math.round((performance.now() - open.since) * 10) / 10;
    if (toClient) record.translated = responseChanges(open.upstream, response);
    else if (open.cause?.request.method === open.request.method) open.cause.upstream = response;
    open.done = true;
    open.upstream = undefined;
    return open;
  }

  private label(record: TraceRecord, { id, method, params }: Request): void {
    record.id = idText(id);
    record.method = short(method);
    // A URI may hold a query, and a task's id gives access to it.
    if (nameKey(method) === 'name') record.name = params.get('name')?.string?.slice(0, MAX_NAME);
  }

  private bodyOf(message: Message, token: string | undefined): string {
    const body = message.kind === 'response' ? (message.result ?? message.error ?? Json.EMPTY) : message.params;
    return toText(redact(body, [...(this.options.secrets ?? []), token ?? '']).bytes);
  }

  private keyOf({ side, wire }: TraceRecord, direction: string, id: Json): string {
    return `${side} ${wire} ${direction} ${short(idKey(id))}`;
  }

  private numberOf(side: TraceRecord['side'], carrier: object | string): number {
    const known = typeof carrier === 'string' ? this.sessions.get(carrier) : this.wires.get(carrier);
    if (known !== undefined) return known;
    const number = ++this.counts[side];
    if (typeof carrier === 'string') this.sessions.set(carrier, number);
    else this.wires.set(carrier, number);
    return number;
  }
}

/** Outlet options that give `write` a record of each message: `serveHttp(source, { ...tracer(write) })`. */
export function tracer(
  write: (record: TraceRecord) => void,
  options: TracerOptions = {},
): { trace: Trace; middleware: Middleware[] } {
  const { trace, middleware } = new Tracer(write, options);
  return { trace, middleware: [middleware] };
}
