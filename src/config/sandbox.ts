/** The command line that confines a child. */
import { accessSync, constants, existsSync, realpathSync, statSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { UsageError } from '../protocol/errors.js';

/** What a confined command may reach, beside the system's programs and libraries and an empty `/tmp`. */
export interface SandboxOptions {
  /** Paths that it may read. */
  read?: readonly string[] | undefined;
  /** Paths that it may read and write. */
  write?: readonly string[] | undefined;
  /** Paths within `write` that it may not change. */
  readOnly?: readonly string[] | undefined;
  /** Paths within `read` or `write` that it may not see. */
  hide?: readonly string[] | undefined;
  /** Whether it may use the network, loopback included. Default: false. */
  network?: boolean | undefined;
  /** A command that confines what follows it, such as `docker run -i --rm image`. It replaces bubblewrap. */
  wrapper?: readonly string[] | undefined;
}

export interface Confinable {
  readonly command: string;
  readonly args: readonly string[];
  readonly cwd?: string | undefined;
  readonly env?: Readonly<Record<string, string>> | undefined;
  readonly sandbox?: SandboxOptions | undefined;
}

/** One step in building the child's view of the files. */
type Mount = readonly [option: string, ...sources: string[], at: string];

const SYSTEM = [
  ...'/usr /bin /sbin /lib /lib32 /lib64 /nix/store'.split(' '),
  ...'alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime passwd group nsswitch.conf hosts resolv.conf ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/tls/certs pki/ca-trust'
    .split(' ')
    .map((name) => `/etc/${name}`),
];

function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

function which(command: string, cwd: string, path = process.env.PATH ?? ''): string | undefined {
  const folders = command.includes('/') ? [''] : path.split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(cwd, folder, command)).find(isProgram);
}

function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === '/' ? folder : `${folder}/`);
}

function existing(paths: readonly string[] = []): string[] {
  return paths.map((given) => {
    if (existsSync(given)) return resolve(given);
    throw new UsageError(`The sandbox lists ${given}, which does not exist`);
  });
}

function mounts(sandbox: SandboxOptions, program: string, cwd: string): Mount[] {
  // Node may be installed under a home folder, of which nothing else is shown.
  const node = [process.execPath, join(dirname(process.execPath), '../lib/node_modules')];
  const system = [...SYSTEM, ...node].filter(existsSync);
  const read = existing(sandbox.read);
  const write = existing(sandbox.write);
  const whole = read.includes('/') || write.includes('/');
  const shows = (path: string): boolean => [...system, ...read, ...write].some((folder) => isWithin(path, folder));
  // A path that is reached through a link is also shown where it really is.
  const bind = (option: string, paths: string[]): Mount[] =>
    paths.flatMap((path) => {
      const real = realpathSync(path);
      const linked = real !== path && [...read, ...write].some((folder) => folder !== path && isWithin(path, folder));
      return [[option, real, real], ...(real === path || linked ? [] : [['--symlink', real, path] as const])];
    });
  const real = realpathSync(program);
  const hidden = (sandbox.hide ?? []).filter(existsSync).map((path) => realpathSync(path));
  const unguarded = sandbox.readOnly?.find(
    (path) => !existsSync(path) && write.some((to) => isWithin(resolve(path), to)),
  );
  if (unguarded) throw new UsageError(`The sandbox cannot keep ${unguarded} from being made; make it first`);
  const guarded = (sandbox.readOnly ?? []).filter(existsSync).map((path) => realpathSync(path));
  const writable = (path: string): boolean => ![...guarded, ...hidden].some((to) => isWithin(realpathSync(path), to));
  const all: Mount[] = [
    ...(whole ? [] : system.map((path): Mount => ['--ro-bind', path, path])),
    ['--proc', '/proc'],
    ['--dev', '/dev'],
    ['--tmpfs', '/tmp'],
    // It holds the sockets of the system's services.
    ['--tmpfs', '/run'],
    ...(shows(real) ? [] : [['--ro-bind', real, real] as const]),
    ...(shows(program) || program === real ? [] : [['--symlink', real, program] as const]),
    ...(shows(cwd) ? [] : [['--dir', cwd] as const]),
    ...bind('--ro-bind', [...read, ...write.filter((path) => !writable(path))]),
    ...bind('--bind', write.filter(writable)),
    ...bind(
      '--ro-bind',
      guarded.filter((path) => write.some((to) => isWithin(path, realpathSync(to)))),
    ),
  ];
  const depth = (mount: Mount): number => (mount.at(-1) as string).split('/').filter(Boolean).length;
  return [
    // An outer mount would cover an inner one that came before it.
    ...all.sort((a, b) => depth(a) - depth(b)),
    ...hidden.flatMap((path): Mount[] =>
      statSync(path).isDirectory()
        ? [
            ['--tmpfs', path],
            ['--remount-ro', path],
          ]
        : [['--ro-bind', '/dev/null', path]],
    ),
    ...(write.includes('/') ? [] : [['--remount-ro', '/'] as const]),
  ];
}

/** The program and arguments that start a command, in its sandbox if it has one. Throws UsageError. */
export function commandLine({ command, args, cwd: given, env, sandbox }: Confinable): [string, ...string[]] {
  if (!sandbox) return [command, ...args];
  const { wrapper, ...rules } = sandbox;
  if (wrapper) {
    const [program, ...rest] = wrapper;
    if (!program) throw new UsageError("A sandbox's wrapper needs a command");
    if (Object.values(rules).every((rule) => rule === undefined)) return [program, ...rest, command, ...args];
    throw new UsageError("A sandbox's wrapper sets its own paths and network; give it no other rules");
  }
  const bwrap = process.platform === 'linux' ? which('bwrap', '/') : undefined;
  if (!bwrap) throw new UsageError('A sandbox needs Linux with bubblewrap (bwrap) on the PATH, or a wrapper command');
  const cwd = resolve(given ?? '');
  const program = which(command, cwd, env?.PATH);
  if (!program) throw new UsageError(`command not found: ${command}`);
  // A child has no controlling terminal, so --new-session would add nothing, and would keep our signals from it.
  const isolation = [
    '--unshare-all',
    ...(sandbox.network ? ['--share-net'] : []),
    '--die-with-parent',
    '--cap-drop',
    'ALL',
  ];
  return [bwrap, ...isolation, ...mounts(sandbox, program, cwd).flat(), '--chdir', cwd, '--', program, ...args];
}
