/** The HTTP headers that mirror a request's body (2026-07-28, Streamable HTTP, "Request Metadata"). */
import { isUtf8 } from 'node:buffer';
import type { Json } from '../json/json.js';
import { ambiguousKey } from '../json/keys.js';
import { ambiguityMessage } from '../protocol/decode.js';
import { Failure } from '../protocol/errors.js';
import { header } from '../protocol/exchange.js';
import type { Notification, Request } from '../protocol/message.js';
import { metaOf, VERSION } from '../protocol/meta.js';
import { nameKey } from '../protocol/methods.js';
import type { HttpHeaders } from '../protocol/service.js';
import { MODERN } from '../protocol/versions.js';
import { type Mirror, PARAM_PREFIX } from './tool-mirrors.js';

const SENTINEL = /^=\?base64\?(.*)\?=$/s;
const BASE64 = /^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$/;
const FIELD_VALUE = /^[\t -~]*$/;
const DECIMAL = /^-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?$/;

export function encodeValue(text: string): string {
  const plain = text !== '' && FIELD_VALUE.test(text) && text === text.trim() && !SENTINEL.test(text);
  return plain ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
}

/** The text that a header stands for; undefined if it is malformed. */
export function decodeValue(value: string): string | undefined {
  if (!FIELD_VALUE.test(value)) return undefined;
  const encoded = value.charCodeAt(0) === 0x3d ? SENTINEL.exec(value)?.[1] : undefined;
  if (encoded === undefined) return value;
  const bytes = Buffer.from(encoded, 'base64');
  return BASE64.test(encoded) && isUtf8(bytes) ? bytes.toString() : undefined;
}

/** The argument that a mirror stands for; undefined if absent or null. Throws a Failure if its key is ambiguous. */
export function mirroredValue(mirror: Mirror, params: Json): Json | undefined {
  let value = params.get('arguments');
  for (const name of mirror.path) {
    if (value === undefined) return undefined;
    const key = ambiguousKey(value, [name]);
    if (key !== undefined) throw new Failure('invalid', ambiguityMessage(key));
    value = value.get(name);
  }
  return value?.type === 'null' ? undefined : value;
}

/** A mirrored argument as header text, before encoding; undefined for an object or array, which has none. */
export function valueText(value: Json): string | undefined {
  if (value.type === 'number') return Number.isSafeInteger(value.number) ? `${value.number}` : value.bytes;
  return value.type === 'boolean' ? value.bytes : value.string;
}

/** `MCP-Protocol-Version`, `Mcp-Method` and `Mcp-Name` for a modern message. */
export function standardHeaders({ method, params }: Request | Notification): Record<string, string> {
  const headers: Record<string, string> = { 'mcp-protocol-version': MODERN, 'mcp-method': encodeValue(method) };
  const key = nameKey(method);
  const name = key && params.get(key)?.string;
  if (name !== undefined) headers['mcp-name'] = encodeValue(name);
  return headers;
}

/** The `Mcp-Param-*` headers for a call: built from its arguments, with those of `given` that no mirror claims. */
export function paramHeaders(mirrors: readonly Mirror[], params: Json, given: HttpHeaders | undefined): HttpHeaders {
  const headers: Record<string, HttpHeaders[string]> = {};
  for (const name in given) if (name.startsWith(PARAM_PREFIX)) headers[name] = given[name];
  for (const mirror of mirrors) {
    const value = mirroredValue(mirror, params);
    const text = value && valueText(value);
    if (text === undefined) delete headers[mirror.header];
    else headers[mirror.header] = encodeValue(text);
  }
  return headers;
}

/** What is wrong with one header. The values stay out of the message: they may be a tool's arguments. */
function mismatch(name: string, sent: string | undefined, body: Json | undefined): string | undefined {
  const expected = body && valueText(body);
  if (sent === undefined) return expected === undefined ? undefined : `the ${name} header is missing`;
  const text = decodeValue(sent);
  if (text === undefined) return `the ${name} header has invalid characters or invalid Base64`;
  if (text === expected) return undefined;
  if (Number.isSafeInteger(body?.number) && DECIMAL.test(text) && Number(text) === body?.number) return undefined;
  return `the ${name} header does not match the body`;
}

/** How the standard headers disagree with a request, if they do. */
export function standardMismatch(headers: HttpHeaders, { method, params }: Request): string | undefined {
  const version = headers['mcp-protocol-version'];
  if (version === undefined) return 'the MCP-Protocol-Version header is missing';
  if (version !== metaOf(params).get(VERSION)?.string) return 'the MCP-Protocol-Version header does not match the body';
  if (headers['mcp-method'] === undefined) return 'the Mcp-Method header is missing';
  if (headers['mcp-method'] !== method) return 'the Mcp-Method header does not match the body';
  const key = nameKey(method);
  return key && mismatch('Mcp-Name', header(headers, 'mcp-name'), params.get(key));
}

/** How the `Mcp-Param-*` headers disagree with a call's arguments, if they do. */
export function paramMismatch(mirrors: readonly Mirror[], params: Json, headers: HttpHeaders): string | undefined {
  for (const mirror of mirrors) {
    const problem = mismatch(`Mcp-Param-${mirror.name}`, header(headers, mirror.header), mirroredValue(mirror, params));
    if (problem) return problem;
  }
  return undefined;
}
