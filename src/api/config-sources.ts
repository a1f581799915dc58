/** The source that each entry of a config file stands for. */

import type { OAuthOptions } from '../auth/login-options.js';
import type { Config } from '../config/load.js';
import { canReplace, type SandboxOptions } from '../config/sandbox.js';
import { type CommandTarget, leavesOf, type Target, type UrlTarget } from '../config/target.js';
import { callerEnv } from '../middleware/gateway/caller-env.js';
import { Router } from '../middleware/gateway/router.js';
import { Failure } from '../protocol/errors.js';
import { pipe, type Source } from '../protocol/service.js';
import { stateFolder } from '../stores/files.js';
import { balance, intervalOf } from './combine.js';
import { type CommandOptions, fromCommand } from './from-command.js';
import { fromSandbox } from './from-sandbox.js';
import { fromUrl, type UrlOptions } from './from-url.js';

/** For every entry that does not say otherwise. It holds no credentials, which are for one server alone. */
export interface EntryDefaults
  extends Omit<CommandOptions, 'env' | 'inheritEnv'>,
    Pick<UrlOptions, 'tls' | 'allowHttp'> {
  oauth?: Pick<OAuthOptions, 'login' | 'timeout' | 'detach' | 'profile'> | false | undefined;
  /** Confines each command that has no sandbox of its own. */
  sandbox?: SandboxOptions | undefined;
}

export function oauthOf({ oauth: own }: UrlTarget, { oauth: usual }: EntryDefaults): UrlOptions['oauth'] {
  if (own === false || usual === false) return false;
  if (typeof own !== 'object') return usual;
  const { scopes, scope = scopes && [scopes].flat().join(' '), ...rest } = own;
  return { ...usual, ...rest, scope };
}

function urlSource(target: UrlTarget, defaults: EntryDefaults): Source {
  const { url, headers, headersHelper: headersCommand, options } = target;
  // A cap on children is not meant for sessions with a remote server.
  const usual = { ...defaults, maxChildren: undefined };
  return pipe(
    fromUrl(url, { ...usual, ...options, headers, headersCommand, oauth: oauthOf(target, defaults) }),
    callerEnv([]),
  );
}

/** A remote server that has gone away says nothing, whereas a child's exit is seen. A host's own machine is not polled. */
export function checkInterval(target: Target, local: boolean): number | undefined {
  if (target.kind !== 'url') return undefined;
  return intervalOf({ healthInterval: target.healthInterval ?? (local ? undefined : '30s') });
}

/** An entry's sandbox, if any. It hides the config's files and the stored logins, which hold other servers' secrets. */
export function sandboxFor(
  target: CommandTarget,
  defaults: EntryDefaults,
  files: Config['files'],
): SandboxOptions | undefined {
  const sandbox = target.sandbox ?? defaults.sandbox;
  if (!sandbox || sandbox.wrapper) return sandbox;
  return { ...sandbox, hide: [...(sandbox.hide ?? []), ...files, stateFolder()] };
}

/** The files that may be reloaded unasked. One that a confined child could replace would be its way out. */
export function watchable({ entries, files }: Config, defaults: EntryDefaults = {}): string[] {
  const leaves = entries.flatMap((entry) => ('target' in entry ? leavesOf('', entry.target) : []));
  const sandboxes = leaves.flatMap(([, leaf]) =>
    leaf.kind === 'command' ? (leaf.sandbox ?? defaults.sandbox ?? []) : [],
  );
  return files.some((file) => sandboxes.some((sandbox) => canReplace(sandbox, file))) ? [] : [...files];
}

/** Starts nothing. Throws UsageError. */
export function sourceOf(target: Target, defaults: EntryDefaults, files: Config['files']): Source {
  if (target.kind === 'url') return urlSource(target, defaults);
  if (target.kind === 'balance') {
    const replicas = target.to.map((replica) => [replica.url, urlSource(replica, defaults)]);
    return balance(Object.fromEntries(replicas), { healthInterval: target.to[0]?.healthInterval });
  }
  if (target.kind === 'route') {
    const all = Object.entries(target.to).map(([key, to]) => ({ key, to, source: sourceOf(to, defaults, files) }));
    return {
      open(context) {
        const alternatives = all.map(({ key, to, source }) => ({
          key,
          label: key,
          source,
          interval: checkInterval(to, context.local),
        }));
        return new Router(context, alternatives, target);
      },
    };
  }
  const { command, args, env, cwd = defaults.cwd } = target;
  const sandbox = sandboxFor(target, defaults, files);
  // A spare for each of many servers would double the number of children.
  const options = { spare: false, ...defaults, ...target.options, env, cwd, inheritEnv: false };
  const source = sandbox ? fromSandbox(command, args, { ...options, ...sandbox }) : fromCommand(command, args, options);
  return pipe(source, callerEnv(target.callerEnv ?? []));
}

/** Stands in for an entry that is broken, so that its URL and its status say why. */
export function brokenSource(reason: string): Source {
  return {
    open: () => ({
      request: () => Promise.reject(new Failure('unavailable', reason)),
      notify() {},
      start: async () => {},
      status: () => ({ ready: false, reason }),
      hasServer: () => false,
      close: async () => {},
    }),
  };
}
