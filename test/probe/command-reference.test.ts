import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { run } from '../support/processes.js';

const page = readFileSync('docs/command.md', 'utf8');

function matches(text: string, pattern: RegExp): string[] {
  return [...new Set([...text.matchAll(pattern)].map((match) => match[1] as string))].sort();
}

test('docs/command.md has a row for each command and option, and for no other', async () => {
  const commands = matches((await run(['--help'])).stdout, /^ {2}(\w+) \[options\]/gm);
  expect(matches(page, /^\| `mcp-ferry (\w+)/gm)).toEqual(commands);
  const helps = await Promise.all(commands.map(async (command) => (await run([command, '--help'])).stdout));
  const options = matches(helps.join('\n'), /^ {2}(--[\w-]+)/gm);
  expect(options).toContain('--port');
  expect(matches(page, /^\| `(--[\w-]+)/gm)).toEqual(options);
});
