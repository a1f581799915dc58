/** JavaScript values as they cross to and from code in this process. Each side gets a copy, as it would over a wire. */
import { type Bytes, fromText, toText } from '../json/bytes.js';
import { Json } from '../json/json.js';
import { Failure } from '../protocol/errors.js';

/** A value that its receiver may change. */
export function copyOut<T>(bytes: Bytes): T {
  return JSON.parse(toText(bytes));
}

/** Serializes at once, so that a cycle or a BigInt fails its own call. Throws a Failure. */
export function copyIn(value: object, limit: number): Json {
  let bytes: Bytes;
  try {
    bytes = fromText(JSON.stringify(value));
  } catch (cause) {
    throw new Failure('internal', 'The message cannot be written as JSON', { mayHaveRun: true, cause });
  }
  if (bytes.length <= limit) return Json.raw(bytes);
  throw new Failure('too-large', `The message is larger than the limit of ${limit} bytes (maxMessage)`, {
    mayHaveRun: true,
  });
}
