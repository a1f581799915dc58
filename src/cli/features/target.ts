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

/** Node skips what is not PEM in silence, and the handshake would then fail for no clear reason. */
function readPem(path: string | undefined, option: string): ReturnType<typeof readOption> {
  const text = readOption(path, option);
  if (text === undefined || text.includes('-----BEGIN ')) return text;
  throw new UsageError(`${option} takes a PEM file in UTF-8, which has a line that starts with -----BEGIN`);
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
    const cert = readPem(flags.clientCert, '--client-cert');
    target.tls = {
      ca: readPem(flags.caFile, '--ca-file'),
      cert,
      key: readPem(flags.clientKey, '--client-key') ?? cert,
    };
    target.headers = Object.fromEntries((flags.header ?? []).map(headerOf));
    target.cwd = flags.cwd;
    target.allowHttp = flags.allowHttp;
  },
};
