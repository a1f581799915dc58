/** What `probe` and `call` share in talking to a person. */
import { clearLine, cursorTo } from 'node:readline';
import { printable } from '../../protocol/log.js';

export function hasColour(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && stream.hasColors();
}

/** As `printable`, for text whose lines and tabs are kept. */
export function printableLines(text: string): string {
  return text.replace(/\r\n/g, '\n').replace(/[^\n\t]+/g, printable);
}

/** Resolves when the text has left us, or its reader has gone. */
export function print(text: string): Promise<void> {
  process.stdout.on('error', () => {});
  return new Promise((resolve) => process.stdout.write(text, () => resolve()));
}

/** One line on stderr that is drawn over itself. It shows nothing in a pipe. */
export class StatusLine {
  readonly live = process.stderr.isTTY === true && process.env.TERM !== 'dumb';
  private shown = false;

  show(text: string): void {
    if (!this.live) return;
    this.clear();
    this.shown = true;
    // A line that wraps cannot be drawn over.
    process.stderr.write(printable(text).slice(0, (process.stderr.columns || 80) - 1));
  }

  clear(): void {
    if (!this.shown) return;
    this.shown = false;
    cursorTo(process.stderr, 0);
    clearLine(process.stderr, 0);
  }
}
