import { UsageError } from '../../protocol/errors.js';
import { expand } from '../../protocol/variables.js';
import { collect } from '../environment.js';
import type { Feature } from '../plan.js';
import { readOption } from '../read-option.js';

interface Flags {
  cwd?: string;
  header?: string[];
  caFile?: string;
  clientCert?: string;
  clientKey?: string;
  allowHttp?: boolean;
}

function headerOf(line: string): [string, string] {
  const [, name, value] = /^\s*([^:\s]+)\s*:(.*)$/s.exec(line) ?? [];
  if (name === undefined || value === undefined) throw new UsageError("--header takes 'Name: value'");
  return [name, expand(value, (variable) => process.env[variable]).trim()];
}

/** How the server is reached. */
export const target: Feature<Flags> = {
  options(command) {
    command
      .optionsGroup('The server:')
      .option('--cwd <folder>', 'the folder to start a command in')
      .option('--header <header>', "'Name: value' for a URL; variables are expanded; repeatable", collect)
      .option('--ca-file <file>', 'a certificate authority to trust, as PEM')
      .option('--client-cert <file>', 'a client certificate, as PEM')
      .option('--client-key <file>', "the client certificate's key, if it is not in the same file")
      .option('--allow-http', 'let credentials travel over plain HTTP beyond loopback');
  },
  apply(flags, { target }) {
    const cert = readOption(flags.clientCert, '--client-cert');
    target.tls = {
      ca: readOption(flags.caFile, '--ca-file'),
      cert,
      key: readOption(flags.clientKey, '--client-key') ?? cert,
    };
    target.headers = Object.fromEntries((flags.header ?? []).map(headerOf));
    target.cwd = flags.cwd;
    target.allowHttp = flags.allowHttp;
  },
};
