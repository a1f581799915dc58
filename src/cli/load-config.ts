import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import { type Config, type LoadOptions, loadConfig } from '../config/load.js';
import type { Input } from '../config/variables.js';
import { printable } from '../protocol/log.js';

export interface ConfigFlags {
  config?: string | undefined;
  prefer?: LoadOptions['prefer'];
}

async function ask({ id, description, password }: Input): Promise<string> {
  const prompt = `${printable(description ?? id)}: `;
  const output = password ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  const lines = createInterface({ input: process.stdin, output, terminal: true });
  lines.on('SIGINT', () => {
    lines.close();
    process.exit(130);
  });
  if (password) process.stderr.write(prompt);
  try {
    return await lines.question(prompt);
  } finally {
    lines.close();
    if (password) process.stderr.write('\n');
  }
}

/** Reads the file of `--config`. On a terminal, it asks for each input that has no value, and gives the answers too. */
export async function loadAsking({
  config: file = '',
  prefer,
}: ConfigFlags): Promise<Config & Pick<LoadOptions, 'inputs'>> {
  const inputs: Record<string, string> = Object.create(null);
  for (;;) {
    const config = loadConfig(file, { prefer, inputs });
    if (config.missing.length === 0 || !process.stdin.isTTY || !process.stderr.isTTY) return { ...config, inputs };
    for (const input of config.missing) inputs[input.id] = await ask(input);
  }
}
