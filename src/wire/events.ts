/** Server-sent events, in both directions. */
import { createParser } from 'eventsource-parser';
import type { Bytes } from '../json/bytes.js';
import { LineReader } from './lines.js';

export const EVENT_STREAM = 'text/event-stream';

/** A comment: it keeps a quiet stream open, and carries nothing. */
export const COMMENT = ':\n\n' as Bytes;

/** `data` has no line end in it. */
export function event(data: string, id?: string, type = 'message'): Bytes {
  return `event: ${type}\n${id === undefined ? '' : `id: ${id}\n`}data: ${data}\n\n` as Bytes;
}

const DATA = 'data: ';
const DATA_FIELD = /^(?:\xef\xbb\xbf)?data(?::|$)/;

/** Reads one stream after another, keeps what is needed to resume, and skips an event that is over the limit. */
export class EventReader {
  lastId: string | undefined = undefined;
  /** How long the server asked us to wait before we reconnect. */
  retry: number | undefined = undefined;

  constructor(
    private readonly limit: number,
    private readonly onEvent: (type: string, data: Bytes) => void,
    private readonly onTooLarge: (ends: Bytes) => void,
  ) {}

  /** Starts on a new stream, and gives the function that takes its chunks. */
  open(): (chunk: Bytes) => void {
    const parser = createParser({
      onEvent: ({ id, event: type, data }) => {
        if (id !== undefined) this.lastId = id || undefined;
        if (data !== '') this.onEvent(type || 'message', data as Bytes);
      },
      onRetry: (ms) => {
        this.retry = ms;
      },
    });
    let size = 0;
    let skipping = false;
    const skip = (ends: Bytes): void => {
      if (!skipping) this.onTooLarge(ends.replace(/^data:/, '') as Bytes);
      skipping = true;
      parser.reset();
    };
    const take = (line: Bytes, whole: Bytes): void => {
      if (DATA_FIELD.test(line)) size += Math.max(1, line.length - DATA.length);
      if (size > this.limit) skip(line);
      // The standard keeps the id of an event that has no data, and the parser would drop it.
      if (line === '' && size === 0 && !skipping) parser.feed('data\n');
      if (!skipping) parser.feed(whole);
      if (line !== '') return;
      size = 0;
      skipping = false;
    };
    const lines = new LineReader(this.limit + DATA.length, take, skip);
    let afterCr = false;
    return (chunk) => {
      if (chunk === '') return;
      const text = afterCr && chunk.startsWith('\n') ? chunk.slice(1) : chunk;
      afterCr = chunk.endsWith('\r');
      lines.push((text.includes('\r') ? text.replace(/\r\n?/g, '\n') : text) as Bytes);
    };
  }
}
