import { type Bytes, fromBuffer, toText } from '../json/bytes.js';
import { settles } from '../protocol/cancel.js';
import { BadMessage, parse, tooLarge } from '../protocol/decode.js';
import { describe, Failure } from '../protocol/errors.js';
import type { Connector } from '../protocol/link.js';
import { encode, type Message } from '../protocol/message.js';
import { CANCELLED } from '../protocol/methods.js';
import type { Context } from '../protocol/service.js';
import { LineReader } from '../wire/lines.js';
import { MessageLink } from '../wire/message-link.js';
import { WritableSink } from '../wire/writable-sink.js';
import { Child, type Command, whyNotStarted } from './child.js';
import { childEnvironment } from './environment.js';
import { amidStrayText } from './stray.js';

/** How long the last output of a child that has exited may take to arrive. A grandchild can hold the pipe open. */
const FLUSH_TIME = 200;
const STRAY_SHOWN = 500;
/** More than a burst of uploads can queue by default, so that only a child that has stopped reading meets it. */
const MAX_BACKLOG = 192 * 2 ** 20;

/** A server on the standard streams of a child. */
class StdioLink extends MessageLink {
  private readonly child: Child;
  private readonly input: WritableSink;

  constructor(
    context: Context,
    private readonly command: Command,
  ) {
    super(context);
    this.child = new Child(command, context.log);
    const { stdin, stdout } = this.child;
    const { maxMessage } = context;
    const lines = new LineReader(
      maxMessage,
      (line) => {
        try {
          this.readLine(line);
        } catch (error) {
          // A throw in an event handler would end the process, and every other call with it.
          context.log.error(`A message from the server was not delivered: ${describe(error)}`);
        }
      },
      (ends) => this.receiveBroken(tooLarge(ends, maxMessage)),
    );
    this.input = new WritableSink(stdin, () => this.calls.size === 1);
    stdout.on('data', (chunk: Buffer) => lines.push(fromBuffer(chunk))).on('end', () => lines.end());
    this.supervise();
  }

  async close(): Promise<void> {
    this.end(new Failure('unavailable', 'The server was stopped', { mayHaveRun: true }));
    this.input.end();
    await this.child.stop();
  }

  protected transmit(message: Message): void {
    if (this.input.backlog > MAX_BACKLOG) {
      if (message.kind === 'request') {
        throw new Failure('overloaded', 'The server is not reading its input', { headers: { 'retry-after': '1' } });
      }
      // Answers and cancellations are bounded by the requests before them.
      if (message.kind === 'notification' && message.method !== CANCELLED) return;
    }
    this.input.write(`${encode(message)}\n` as Bytes);
  }

  private async supervise(): Promise<void> {
    const { pid, stdin, stdout, exited, flushed, tail } = this.child;
    const mute = new Promise((resolve) => {
      stdout.on('close', resolve);
      stdin.on('error', resolve);
    });
    const how = await Promise.race([exited, mute.then(() => settles(exited, FLUSH_TIME)).then(() => undefined)]);
    if (how instanceof Error) {
      this.end(
        new Failure('unavailable', 'The server could not be started', { cause: whyNotStarted(this.command, how) }),
      );
    } else if (!this.closed.reason) {
      const message = how ? `The server exited with ${how}` : 'The server closed its standard streams';
      this.closed.fire(new Failure('unavailable', message));
      await settles(flushed, FLUSH_TIME);
      const cause = tail.length > 0 ? `its last lines on stderr were: ${tail.join(' | ')}` : undefined;
      const failure = new Failure('unavailable', message, { mayHaveRun: true, cause });
      this.context.log.warn(describe(failure), { pid });
      this.end(failure);
    }
    await this.child.stop();
  }

  private readLine(line: Bytes): void {
    try {
      this.receiveJson(parse(line));
    } catch (error) {
      if (!(error instanceof BadMessage)) throw error;
      this.recover(line, error);
    }
  }

  private recover(line: Bytes, bad: BadMessage): void {
    const { stray, messages } = amidStrayText(line);
    const awaited = bad.isResponse && this.calls.callOf(bad.id) !== undefined;
    if (messages.length === 0 && (awaited || /^\s*\{.*"jsonrpc"/.test(line))) this.receiveBroken(bad);
    else this.logStray(stray);
    for (const message of messages) this.receive(message);
  }

  private logStray(text: Bytes): void {
    if (text.trim() === '') return;
    // A message that was printed whole holds arguments or results.
    const shown = toText(text.slice(0, STRAY_SHOWN) as Bytes).replace(/\{(?=.*"(?:jsonrpc|params|result)").*/s, '{...');
    this.context.log.warn('The server printed text on stdout, which is for messages alone', {
      from: 'stdout',
      text: shown,
      pid: this.child.pid,
    });
  }
}

export interface ProcessOptions {
  /** The folder to start it in. Default: ours. */
  cwd?: string | undefined;
  /** Variables to add. */
  env?: Readonly<Record<string, string>> | undefined;
  /** With false, it gets only the system's base variables (PATH, HOME and the like) and `env`. Default: true. */
  inheritEnv?: boolean | undefined;
}

export function commandConnector(
  command: string,
  args: readonly string[],
  options: ProcessOptions,
  context: Context,
): Connector {
  return {
    kind: 'process',
    open(_era, principal) {
      const env = childEnvironment(options.inheritEnv ?? true, { ...options.env, ...principal.env });
      return new StdioLink(context, { command, args, cwd: options.cwd, env });
    },
  };
}
