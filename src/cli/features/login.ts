import { Option } from 'commander';
import { LOGINS, type OAuthOptions } from '../../auth/login-options.js';
import { UsageError } from '../../protocol/errors.js';
import { whole } from '../environment.js';
import { type Feature, isUrl } from '../plan.js';
import { readOption } from '../read-option.js';

interface Flags {
  login?: OAuthOptions['login'];
  loginTimeout?: string;
  oauth?: boolean;
  oauthClientId?: string;
  oauthClientKey?: string;
  oauthClientUrl?: string;
  oauthIssuer?: string;
  oauthScope?: string;
  oauthResource?: string;
  oauthCallbackPort?: number;
  oauthRedirectUrl?: string;
  oauthDpop?: boolean;
  oauthProfile?: string;
  headersFile?: string;
  headersCommand?: string;
}

/** How we log in to a remote server. */
export const login: Feature<Flags> = {
  options(command) {
    // Only these two are run by a person at their own machine, so only they open a browser unasked.
    const usual = ['connect', 'login'].includes(command.name()) ? 'browser' : 'never';
    command
      .optionsGroup('Logging in to the server:')
      .addOption(new Option('--login <how>', 'when the server wants a login').choices(LOGINS).default(usual))
      .option('--login-timeout <duration>', 'how long a person has to log in (default: 5m)')
      .option('--oauth-client-id <id>', 'a registered client; its secret is MCP_FERRY_OAUTH_CLIENT_SECRET')
      .option('--oauth-client-key <file>', "that client's private key, as PEM")
      .option('--oauth-client-url <url>', 'a client metadata document')
      .option('--oauth-issuer <url>', 'the only issuer to log in with')
      .option('--oauth-scope <scopes>', 'scopes to ask for, between spaces')
      .option('--oauth-resource <uri>', 'the resource to ask for, or "none"')
      .option('--oauth-callback-port <port>', 'where the browser returns (default: a free one)', whole)
      .option('--oauth-redirect-url <url>', 'the same, as a whole loopback URL')
      .option('--oauth-dpop', 'bind tokens to a key')
      .option('--oauth-profile <name>', 'keep this login apart from others to the same server')
      .option('--no-oauth', 'use no stored token, and never log in')
      .option('--headers-file <file>', "'Name: value' lines, read again when they are refused")
      .option('--headers-command <command>', 'a shell command that prints the same');
  },
  apply(flags, { target, words: [first] }) {
    if (first !== undefined && !isUrl(first) && (flags.headersFile ?? flags.headersCommand)) {
      throw new UsageError('Headers are for a URL; a command takes its credentials from the environment');
    }
    const { login, oauthClientId: clientId } = flags;
    target.headersFile = flags.headersFile;
    target.headersCommand = flags.headersCommand;
    target.oauth = flags.oauth !== false && {
      login,
      timeout: flags.loginTimeout,
      detach: login === 'browser' || login === 'device',
      clientId,
      clientSecret: (clientId && process.env.MCP_FERRY_OAUTH_CLIENT_SECRET?.trim()) || undefined,
      clientKey: readOption(flags.oauthClientKey, '--oauth-client-key'),
      clientUrl: flags.oauthClientUrl,
      issuer: flags.oauthIssuer,
      scope: flags.oauthScope,
      resource: flags.oauthResource === 'none' ? false : flags.oauthResource,
      callbackPort: flags.oauthCallbackPort,
      redirectUrl: flags.oauthRedirectUrl,
      dpop: flags.oauthDpop,
      profile: flags.oauthProfile,
    };
  },
};
