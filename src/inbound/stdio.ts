import { finished, type Readable, type Writable } from 'node:stream';
import type { Bytes } from '../json/bytes.js';
import { settles } from '../protocol/cancel.js';
import { tooLarge } from '../protocol/decode.js';
import { encodeBody, type Message, type Response } from '../protocol/message.js';
import { LOCAL } from '../protocol/service.js';
import { LineReader } from '../wire/lines.js';
import { Outbox } from '../wire/outbox.js';
import { WritableSink } from '../wire/writable-sink.js';
import { ClientChannel } from './channel.js';
import type { Dispatcher } from './dispatcher.js';
import { Input } from './input.js';

/** How long a client has to read the last responses. */
const FLUSH_TIME = 5000;

function writeLine(outbox: Outbox, message: Message | Response[]): void {
  const body = encodeBody(message);
  if (typeof body === 'string') outbox.write(`${body}\n` as Bytes, Array.isArray(message) ? undefined : message);
  else for (const piece of [...body, '\n' as Bytes]) outbox.write(piece);
}

/** One client on a pair of streams, a message a line. */
export class StdioBinding {
  /** Resolves at end of input, with true, or when the client no longer reads, with false. */
  readonly ended: Promise<boolean>;
  private readonly channel: ClientChannel;
  private readonly outbox: Outbox;
  private readonly flushed: Promise<unknown>;
  private readonly input: Input;

  constructor(dispatcher: Dispatcher, stream: Readable, output: Writable, modernOnly: boolean) {
    const { maxMessage } = dispatcher.context;
    // There is no other client to protect, so one that does not read is not cut off: we stop reading it in turn.
    const outbox = new Outbox(
      new WritableSink(output, () => dispatcher.open.empty),
      maxMessage,
      () => this.input.pause(),
      () => this.input.resume(),
    );
    const channel = new ClientChannel({
      dispatcher,
      principal: LOCAL,
      modernOnly,
      write: (message) => writeLine(outbox, message),
    });
    const lines = new LineReader(
      maxMessage,
      (line) => {
        if (/[^ \t]/.test(line)) channel.receive(line);
      },
      (ends) => channel.send(channel.refuse(tooLarge(ends, maxMessage))),
    );
    this.outbox = outbox;
    this.channel = channel;
    this.input = new Input(stream, (bytes) => lines.push(bytes));
    this.flushed = new Promise((resolve) => output.on('finish', resolve).on('close', resolve).on('error', resolve));
    this.ended = new Promise((resolve) => {
      finished(stream, { writable: false }, () => {
        lines.end();
        channel.endInput();
        resolve(true);
      });
      this.flushed.then(() => resolve(false));
    });
  }

  async close(): Promise<void> {
    this.input.close();
    this.channel.close();
    this.outbox.end();
    await settles(this.flushed, FLUSH_TIME);
    this.input.pause();
  }
}
