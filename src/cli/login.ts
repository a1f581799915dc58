import type { Command } from 'commander';
import type { LoginOptions } from '../api/login.js';
import { UsageError } from '../protocol/errors.js';
import { login } from './features/login.js';
import { logs } from './features/logs.js';
import { target } from './features/target.js';
import { type Feature, type Plan, withPlan } from './plan.js';
import { stopSignal } from './signals.js';

function argumentsOf({ words: [url, ...rest], target, outlet }: Plan): [string, LoginOptions] {
  if (url === undefined || rest.length > 0) throw new UsageError("Name one server's URL");
  if (target.oauth === false) throw new UsageError('--no-oauth leaves nothing to do');
  return [url, { ...target, oauth: target.oauth, log: outlet.log }];
}

/** Shows the one argument that these commands take, and no option that is for a command. */
const oneUrl: Feature = {
  options(command) {
    command.usage('[options] <url>').configureHelp({
      argumentTerm: () => 'url',
      argumentDescription: () => "the server's MCP endpoint",
    });
    command.options.find((option) => option.long === '--cwd')?.hideHelp();
  },
  apply() {},
};

export function addLogin(program: Command): void {
  const features = [logs, target, login, oneUrl];
  const logIn = program.command('login').description('log in to a remote server, and store the tokens');
  withPlan(logIn, features, async (plan) => {
    const [url, options] = argumentsOf(plan);
    await (await import('../api/login.js')).login(url, { ...options, signal: stopSignal() });
    const stored = options.oauth?.login !== 'client-credentials';
    process.stdout.write(stored ? 'Logged in.\n' : "The issuer accepts the client's credentials.\n");
  });
  const logOut = program.command('logout').description("delete and revoke a remote server's stored tokens");
  withPlan(logOut, features, async (plan) => {
    const found = await (await import('../api/login.js')).logout(...argumentsOf(plan));
    process.stdout.write(found ? 'Logged out.\n' : 'There was no login to that server.\n');
  });
}
