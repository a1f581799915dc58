import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { commandLine, type SandboxOptions } from '../config/sandbox.js';
import { Failure } from '../protocol/errors.js';
import { pipe, type Source, wrap } from '../protocol/service.js';
import { type CommandOptions, fromCommand } from './from-command.js';

const TRIAL_TIME = 30_000;

/** Bubblewrap may be installed and still be refused its namespaces. That must not pass for a fault of the server's. */
async function trial(sandbox: SandboxOptions, cwd: string | undefined): Promise<void> {
  const [program, ...args] = commandLine({ command: 'true', args: [], cwd, sandbox });
  await promisify(execFile)(program, args, { timeout: TRIAL_TIME }).catch((error) => {
    throw new Failure('unavailable', 'The sandbox could not be made', { cause: error.stderr?.trim() || error.code });
  });
}

/** As `fromCommand`, in a sandbox. If the sandbox cannot be had, the command is not run. Throws UsageError. */
export function fromSandbox(
  command: string,
  args: readonly string[] = [],
  options: CommandOptions & SandboxOptions = {},
): Source {
  const { read, write, readOnly, hide, network, wrapper, ...rest } = options;
  const sandbox = { read, write, readOnly, hide, network, wrapper };
  const [program, ...confined] = commandLine({ command, args, cwd: rest.cwd, env: rest.env, sandbox });
  const source = fromCommand(program, confined, rest);
  if (wrapper) return source;
  return pipe(source, (next) => wrap(next, { start: () => trial(sandbox, rest.cwd).then(() => next.start()) }));
}
