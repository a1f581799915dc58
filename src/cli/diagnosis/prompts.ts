import { createInterface, type Interface } from 'node:readline';
import { type Dialogue, type FormAnswer, fillForm } from '../../probe/form.js';

/** Puts forms to the user, one at a time: questions on stderr, and answers from stdin, be that a terminal or a pipe. */
export class Prompts {
  /** True while a form is on the screen. */
  asking = false;
  private input: { readonly reader: Interface; readonly lines: AsyncIterator<string> } | undefined = undefined;
  private queue: Promise<unknown> = Promise.resolve();

  private readonly dialogue: Dialogue = {
    say: (line) => void process.stderr.write(`${line}\n`),
    ask: async (prompt) => {
      if (!this.input) {
        // The terminal itself edits the line, so Ctrl-C stays a signal.
        const reader = createInterface({ input: process.stdin, terminal: false });
        this.input = { reader, lines: reader[Symbol.asyncIterator]() };
      }
      process.stderr.write(prompt);
      const { value, done } = await this.input.lines.next();
      if (done || !process.stdin.isTTY) process.stderr.write('\n');
      return done ? undefined : value;
    },
  };

  fill(message: string, schema: unknown, signal: AbortSignal): Promise<FormAnswer> {
    const answer = this.queue.then(async (): Promise<FormAnswer> => {
      if (signal.aborted) return { action: 'cancel' };
      this.asking = true;
      return fillForm(message, schema, this.dialogue).finally(() => {
        this.asking = false;
      });
    });
    this.queue = answer.catch(() => {});
    return answer;
  }

  close(): void {
    this.input?.reader.close();
  }
}
