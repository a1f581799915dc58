import type { Bytes } from '../json/bytes.js';
import { BadMessage, parse, toMessage } from '../protocol/decode.js';
import type { Message } from '../protocol/message.js';
import { ASKS } from '../protocol/methods.js';

const START = /\{\s*"(?:jsonrpc|id|result|error|method|params)"\s*:/g;
/** Each try may scan the rest of the line. */
const MAX_TRIES = 16;

/** Finds a message at the end of a line that starts with something printed by mistake, with no line end of its own. */
export function afterStrayText(line: Bytes): { stray: Bytes; message: Message } | undefined {
  let tries = 0;
  for (const { index } of line.matchAll(START)) {
    if (index === 0) continue;
    if (++tries > MAX_TRIES) break;
    try {
      const message = toMessage(parse(line.slice(index) as Bytes));
      // "received: {…}" prints one of our own requests, which is not one from the server.
      if (message.kind === 'request' && message.method !== 'ping' && !ASKS.has(message.method)) return undefined;
      return { stray: line.slice(0, index) as Bytes, message };
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
    }
  }
  return undefined;
}
