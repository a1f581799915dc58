import type { Body, Bytes } from '../json/bytes.js';
import { Json, type Member, quote } from '../json/json.js';

interface Envelope {
  /** Top-level members that JSON-RPC does not define. They are relayed. */
  readonly extra?: readonly Member[] | undefined;
}

/** A JSON-RPC request. Absent `params` are `Json.EMPTY` itself, and stay absent on the wire. */
export interface Request extends Envelope {
  readonly kind: 'request';
  readonly id: Json;
  readonly method: string;
  readonly params: Json;
}

/** A JSON-RPC notification. */
export interface Notification extends Envelope {
  readonly kind: 'notification';
  readonly method: string;
  readonly params: Json;
}

/** A JSON-RPC response, with either `result` or `error`. Its `id` counts only on a wire: bindings set it. */
export interface Response extends Envelope {
  readonly kind: 'response';
  readonly id: Json | undefined;
  readonly result: Json | undefined;
  readonly error: Json | undefined;
}

export type Message = Request | Notification | Response;

const OWN_ID = Json.of(0);

/** A request of our own. It needs no unique id, since every link numbers what it sends. */
export function newRequest(method: string, params: unknown = Json.EMPTY): Request {
  return { kind: 'request', id: OWN_ID, method, params: Json.of(params), extra: undefined };
}

export function newNotification(method: string, params: unknown = Json.EMPTY): Notification {
  return { kind: 'notification', method, params: Json.of(params), extra: undefined };
}

export function resultResponse(result: unknown): Response {
  return { kind: 'response', id: undefined, result: Json.of(result), error: undefined, extra: undefined };
}

export function errorResponse(code: number, message: string, data?: unknown): Response {
  const error = Json.object({ code, message, data });
  return { kind: 'response', id: undefined, result: undefined, error, extra: undefined };
}

export function withParams<T extends Request | Notification>(message: T, params: Json): T {
  return params === message.params ? message : { ...message, params };
}

export function withResult(response: Response, result: Json): Response {
  return { kind: 'response', id: response.id, result, error: undefined, extra: response.extra };
}

export function withId(response: Response, id: Json | undefined): Response {
  return { kind: 'response', id, result: response.result, error: response.error, extra: response.extra };
}

export function errorCode(response: Response): number | undefined {
  return response.error?.get('code')?.number;
}

export function errorMessage(response: Response): string {
  return response.error?.get('message')?.string ?? '';
}

/** A map key for an id or progress token: equal for two spellings of one string, distinct for 1 and "1". */
export function idKey(id: Json): string {
  return id.type === 'string' ? `"${id.string}` : id.bytes;
}

/** What goes before the result, the error or the params. */
function headOf(message: Message): Bytes {
  const id = message.kind === 'notification' || message.id === undefined ? '' : `,"id":${message.id.bytes}`;
  if (message.kind === 'response')
    return `{"jsonrpc":"2.0"${id}${message.result ? ',"result":' : ',"error":'}` as Bytes;
  const params = message.params === Json.EMPTY ? '' : ',"params":';
  return `{"jsonrpc":"2.0"${id},"method":${quote(message.method)}${params}` as Bytes;
}

function tailOf({ extra }: Message): Bytes {
  return (extra ? `,${Json.fromMembers(extra).bytes.slice(1)}` : '}') as Bytes;
}

/** The message on one line, with no line end. */
export function encode(message: Message): Bytes {
  const body = message.kind === 'response' ? (message.result ?? message.error) : message.params;
  const absent = body === Json.EMPTY && message.kind !== 'response';
  return `${headOf(message)}${absent ? '' : body?.bytes}${tailOf(message)}` as Bytes;
}

/** As `encode`, for one message or for the responses to a batch. */
export function encodeAll(message: Message | Response[]): Bytes {
  return Array.isArray(message) ? (`[${message.map(encode).join(',')}]` as Bytes) : encode(message);
}

/** A result longer than this is worth writing in pieces. */
const LARGE = 262_144;

/** As `encodeAll`. A large result comes in pieces that need not be copied to be written. */
export function encodeBody(message: Message | Response[]): Body {
  if (Array.isArray(message) || message.kind !== 'response' || !message.result) return encodeAll(message);
  const { result } = message;
  return result.bytes.length < LARGE ? encode(message) : [headOf(message), ...result.pieces, tailOf(message)];
}
