/** JavaScript values as they cross to and from code in this process. Each side gets a copy, as it would over a wire. */
import type { Bytes } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { Failure } from '../protocol/errors.js';
import type { Message } from '../protocol/message.js';
import { parse, stringify } from './long-strings.js';

/** A value that its receiver may change. */
export function copyOut<T>(bytes: Bytes): T {
  return parse(bytes) as T;
}

/** A message as the SDKs hold it. They ignore one with a member that JSON-RPC does not define, so those are left out. */
export function messageOut<T>(message: Message): T {
  const value: Record<string, unknown> = { jsonrpc: '2.0' };
  if (message.kind !== 'notification' && message.id) value.id = message.id.value;
  if (message.kind !== 'response') {
    value.method = message.method;
    if (message.params !== Json.EMPTY) value.params = copyOut(message.params.bytes);
  } else if (message.result) value.result = copyOut(message.result.bytes);
  else if (message.error) value.error = copyOut(message.error.bytes);
  return value as T;
}

/** Serializes at once, so that a cycle or a BigInt fails its own call. Throws a Failure. */
export function copyIn(value: object, limit: number): Json {
  try {
    const json = stringify(value);
    if (json.bytes.length <= limit) return json;
  } catch (cause) {
    throw new Failure('internal', 'The message cannot be written as JSON', { mayHaveRun: true, cause });
  }
  throw new Failure('too-large', `The message is larger than the limit of ${limit} bytes (maxMessage)`, {
    mayHaveRun: true,
  });
}
