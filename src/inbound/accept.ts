import { type Exchange, header, mediaType } from '../protocol/exchange.js';
import { EVENT_STREAM } from '../wire/events.js';

export const JSON_TYPE = 'application/json';

/** The forms of response that a client takes. */
export interface Accepts {
  readonly json: boolean;
  readonly stream: boolean;
}

let lastHeader: string | undefined;
let last: Accepts = { json: true, stream: true };

/** RFC 9110, 12.5.1: the most specific range decides, and `q=0` refuses. */
function allows(ranges: readonly string[], type: string): boolean {
  for (const wanted of [type, type.replace(/\/.*/, '/*'), '*/*']) {
    const range = ranges.find((candidate) => mediaType(candidate) === wanted);
    if (range !== undefined) return !/;\s*q=0(?:\.0*)?\s*(?:;|$)/i.test(range);
  }
  return false;
}

export function acceptsOf(exchange: Exchange): Accepts {
  const value = header(exchange.headers, 'accept');
  if (value !== lastHeader) {
    const ranges = (value || '*/*').split(',');
    last = { json: allows(ranges, JSON_TYPE), stream: allows(ranges, EVENT_STREAM) };
    lastHeader = value;
  }
  return last;
}
