/** Headers that something else keeps fresh: a file, or a command's output. */
import { exec, execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import { promisify } from 'node:util';
import { childEnvironment } from '../outbound/environment.js';
import { Failure } from '../protocol/errors.js';

const COMMAND_TIME = 60_000;

type Headers = Record<string, string>;

export interface HeaderSources {
  /** A file of `Name: value` lines, or of one JSON object. It is read again when the server refuses its headers. */
  headersFile?: string | undefined;
  /** A command that prints the same: a program with its arguments, or one line for the shell. */
  headersCommand?: string | readonly string[] | undefined;
}

/** What is wrong is told by its place, since any part may be a secret. */
function parseHeaders(bytes: Buffer, option: string): Headers {
  const text = new TextDecoder().decode(bytes).trim();
  const headers: Headers = {};
  try {
    const lines = text.split(/\r?\n|\r/).filter((line) => !/^\s*(?:#|$)/.test(line));
    const pairs: unknown[][] = text.startsWith('{')
      ? Object.entries(JSON.parse(text))
      : lines.map((line) => /^([^:]*):(.*)$/.exec(line)?.slice(1) ?? []);
    for (const [name, value] of pairs as [string, string][]) {
      validateHeaderName(name.trim());
      validateHeaderValue(name.trim(), value.trim());
      headers[name.trim().toLowerCase()] = value.trim();
    }
  } catch {
    throw new Failure('unavailable', `${option} must give "Name: value" lines or a JSON object of strings, in UTF-8`);
  }
  return headers;
}

async function fromFile(path: string): Promise<Headers> {
  const bytes = await readFile(path).catch((cause) => {
    throw new Failure('unavailable', `--headers-file cannot be read (${cause.code})`, { cause });
  });
  return parseHeaders(bytes, '--headers-file');
}

async function fromCommand(command: string | readonly string[], signal: AbortSignal): Promise<Headers> {
  const env = childEnvironment(true, {});
  const options = { env, signal, timeout: COMMAND_TIME, killSignal: 'SIGKILL', encoding: 'buffer' } as const;
  const running =
    typeof command === 'string'
      ? promisify(exec)(command, options)
      : promisify(execFile)(command[0] ?? '', command.slice(1), options);
  running.child.stdin?.end();
  const { stdout } = await running.catch(({ code, killed, stderr }) => {
    const reason = killed ? `no end in ${COMMAND_TIME / 1000} s` : typeof code === 'number' ? `status ${code}` : code;
    const cause = `${stderr ?? ''}`.trim().slice(-300) || undefined;
    throw new Failure('unavailable', `--headers-command failed (${reason})`, { cause });
  });
  return parseHeaders(stdout, '--headers-command');
}

/** Rejects with a Failure. */
export async function readHeaders(
  { headersFile, headersCommand }: HeaderSources,
  signal: AbortSignal,
): Promise<Headers> {
  return {
    ...(headersFile && (await fromFile(headersFile))),
    ...(headersCommand && (await fromCommand(headersCommand, signal))),
  };
}
