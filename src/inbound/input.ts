/**
 * The bytes that a stdio client sends. A stream makes a Buffer for every 64 kB, and collecting and joining those takes
 * a third of a large call's time. So a pipe on stdin is read into one buffer, for as long as no one else reads it.
 */
import { Socket, type SocketConstructorOpts } from 'node:net';
import type { Readable } from 'node:stream';
import { type Bytes, fromBuffer, fromText } from '../json/bytes.js';
import { LineBuffer } from '../wire/line-buffer.js';

/** Only the pages that a line has reached take up memory. */
const ROOM = 2 ** 24;

/** A socket's buffer is chosen when it is made, so stdin gets a second one. Windows may not open a pipe twice. */
function reopen(stream: Readable, take: (bytes: Bytes) => void): { socket: Socket; lines: LineBuffer } | undefined {
  const isStdin = stream instanceof Socket && stream === process.stdin;
  if (!isStdin || stream.readableFlowing !== null || process.platform === 'win32') return undefined;
  // Tools run once the read is over, so that nothing they do finds the buffer half moved.
  const lines = new LineBuffer(ROOM, (bytes) => process.nextTick(take, bytes));
  try {
    return { socket: new Socket({ fd: 0, writable: false, onread: lines } as SocketConstructorOpts), lines };
  } catch {
    // It is a terminal, or is being read already.
    return undefined;
  }
}

/** Reads a stream, which still reports its own end. */
export class Input {
  private own: ReturnType<typeof reopen>;
  private readonly onData: (chunk: Buffer | string) => void;

  constructor(
    private readonly stream: Readable,
    take: (bytes: Bytes) => void,
  ) {
    this.onData = (chunk) => take(typeof chunk === 'string' ? fromText(chunk) : fromBuffer(chunk));
    this.own = reopen(stream, take);
    if (!this.own) {
      stream.on('data', this.onData).resume();
      return;
    }
    const handBack = this.handBack.bind(this);
    this.own.socket.on('end', handBack).on('error', handBack);
    // Every way to read a stream leads here, and two sockets must never read at once.
    stream._read = (size) => {
      handBack();
      stream._read(size);
    };
  }

  pause(): void {
    (this.own?.socket ?? this.stream).pause();
  }

  resume(): void {
    (this.own?.socket ?? this.stream).resume();
  }

  /** What comes from now on is thrown away, until `pause`. */
  close(): void {
    this.handBack();
    this.stream.off('data', this.onData);
  }

  private handBack(): void {
    const { own, stream } = this;
    if (!own) return;
    this.own = undefined;
    own.socket.destroy();
    own.lines.flush();
    Reflect.deleteProperty(stream, '_read');
    stream.on('data', this.onData).resume();
  }
}
