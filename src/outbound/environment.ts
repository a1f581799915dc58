import { ENV_PREFIX } from '../protocol/variables.js';

/** What programs need in order to run and to reach the network at all, on POSIX and on Windows. */
const BASE = new RegExp(
  `^(?:${[
    'PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_\\w+|TMPDIR|TE?MP|XDG_\\w+|DISPLAY',
    '(?:HTTPS?|ALL|NO)_PROXY|SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE',
    'PATHEXT|COMSPEC|SYSTEMROOT|SYSTEMDRIVE|WINDIR|OS|(?:LOCAL)?APPDATA|HOMEDRIVE|HOMEPATH|USERNAME|USERPROFILE',
    'PROGRAMDATA|(?:COMMON)?PROGRAM(?:FILES(?:\\(X86\\))?|W6432)|PROCESSOR_ARCHITECTURE|NUMBER_OF_PROCESSORS',
  ].join('|')})$`,
  'i',
);

/** A child's variables: ours, or only the system's base, with `own` laid over them. Our settings never reach it. */
export function childEnvironment(inherit: boolean, own: Readonly<Record<string, string>>): NodeJS.ProcessEnv {
  const ours = Object.entries(process.env).filter(([name]) =>
    inherit ? !name.toUpperCase().startsWith(ENV_PREFIX) : BASE.test(name),
  );
  // On Windows, `Path` and `PATH` are one variable.
  const replaced = process.platform === 'win32' ? Object.keys(own).map((name) => name.toUpperCase()) : [];
  return { ...Object.fromEntries(ours.filter(([name]) => !replaced.includes(name.toUpperCase()))), ...own };
}
