import type { Bytes } from '../json/bytes.js';
import { JsonError, skipValue } from '../json/scan.js';
import { BadMessage, parse, toMessage } from '../protocol/decode.js';
import type { Message } from '../protocol/message.js';
import { ASKS, INITIALIZED } from '../protocol/methods.js';

const START = /\{\s*"(?:jsonrpc|id|result|error|method|params)"\s*:/g;
/** Each try may scan the rest of the line. */
const MAX_TRIES = 16;
const FROM_CLIENTS = [INITIALIZED, 'notifications/roots/list_changed'];

/** "received: {…}" prints one of our own messages, which is not one from the server. */
function isEcho(message: Message): boolean {
  if (message.kind === 'request') return message.method !== 'ping' && !ASKS.has(message.method);
  return message.kind === 'notification' && FROM_CLIENTS.includes(message.method);
}

/** The message that starts at `start`, and where it ends. */
function messageAt(line: Bytes, start: number): [Message, number] | undefined {
  try {
    const end = skipValue(line, start, 0);
    const message = toMessage(parse(line.slice(start, end) as Bytes));
    return isEcho(message) ? undefined : [message, end];
  } catch (error) {
    if (error instanceof JsonError || error instanceof BadMessage) return undefined;
    throw error;
  }
}

/**
 * Parts a line into its messages and the text that was printed by mistake, with no line end of its own, before or
 * after them. A message with text on both sides is only being quoted, as in a JSON log line.
 */
export function amidStrayText(line: Bytes): { stray: Bytes; messages: Message[] } {
  const messages: Message[] = [];
  let from = 0;
  let tries = 0;
  for (const { index } of line.matchAll(START)) {
    if (index < from) continue;
    const [message, end] = messageAt(line, index) ?? [];
    if (message && index === from) {
      messages.push(message);
      from = end as number;
    } else if (message && line.slice(end).trim() === '') {
      return { stray: line.slice(from, index) as Bytes, messages: [...messages, message] };
    } else if (++tries === MAX_TRIES) break;
  }
  return { stray: line.slice(from) as Bytes, messages };
}
