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

/** Where those of `paths` that exist really are. */
function real(paths: readonly string[] = []): string[] {
  return paths.filter(existsSync).map((path) => realpathSync(path));
}

function anyHolds(folders: readonly string[], path: string): boolean {
  return folders.some((folder) => isWithin(path, folder));
}

/** Whether a confined command could replace a file, or make it. */
export function canReplace({ write = [] }: SandboxOptions, file: string): boolean {
  return [file, ...real([file, dirname(file)])].some((path) => anyHolds(real(write), path));
}

function refuseUnsafe({ read = [], write = [], readOnly = [] }: SandboxOptions): void {
  const writable = write.map((path) => resolve(path));
  for (const path of [...read, ...write].map((given) => resolve(given))) {
    if (!existsSync(path)) throw new UsageError(`The sandbox lists ${path}, which does not exist`);
    const around = writable.filter((folder) => folder !== path && isWithin(path, folder));
    if (around.length > 0 && !anyHolds(real(around), realpathSync(path))) {
      throw new UsageError(`The sandbox lists ${path}, a link that the command could redirect; list its target`);
    }
  }
  const absent = readOnly.find((path) => !existsSync(path) && anyHolds(writable, resolve(path)));
  if (absent) throw new UsageError(`The sandbox cannot keep ${absent} from being made; make it first`);
}

function ancestors(path: string): string[] {
  return path === '/' ? [] : [dirname(path), ...ancestors(dirname(path))];
}

/** What is listed, by where it really is, with whether it can be written. The innermost rule holds. */
function listed(sandbox: SandboxOptions, hidden: readonly string[]): Map<string, boolean> {
  const guarded = real(sandbox.readOnly);
  const rules = new Map(real(sandbox.read).map((path) => [path, false]));
  for (const path of real(sandbox.write)) rules.set(path, !anyHolds(guarded, path));
  const writable = (path: string): boolean => rules.get(ancestors(path).find((up) => rules.has(up)) ?? '') === true;
  for (const path of guarded) if (writable(path)) rules.set(path, false);
  // A mount cannot be renamed. A folder above one could, and the next child would find something else at its path.
  for (const up of [...rules.keys(), ...hidden].flatMap(ancestors))
    if (!rules.has(up) && writable(up)) rules.set(up, true);
  return rules;
}

function mounts(sandbox: SandboxOptions, program: string, cwd: string): Mount[] {
  refuseUnsafe(sandbox);
  // Node may be installed under a home folder, of which nothing else is shown. A shared build needs its libraries.
  const libraries =
    'node_shared' in process.config.variables && process.config.variables.node_shared ? '' : 'node_modules';
  const node = [process.execPath, join(dirname(process.execPath), '../lib', libraries)];
  const given = [...(sandbox.read ?? []), ...(sandbox.write ?? [])].map((path) => resolve(path));
  const system = given.includes('/') ? real([...SYSTEM, ...node]) : [...SYSTEM, ...node].filter(existsSync);
  const roots = [...system, ...real(given)];
  const hidden = real(sandbox.hide).filter((path) =>
    roots.some((root) => isWithin(path, root) || isWithin(root, path)),
  );
  const rules = listed(sandbox, hidden);
  const shown = (path: string): boolean => anyHolds([...roots, ...given], path);
  const isOuter = (path: string): boolean => !anyHolds([...roots, ...given.filter((other) => other !== path)], path);
  const links = [...new Set([...given, program])].filter((path) => realpathSync(path) !== path && isOuter(path));
  const readable = [...system, ...real([program]).filter((path) => !shown(path))];
  const all: Mount[] = [
    ['--proc', '/proc'],
    ['--dev', '/dev'],
    ['--tmpfs', '/tmp'],
    // It holds the sockets of the system's services.
    ['--tmpfs', '/run'],
    ...readable.map((path): Mount => ['--ro-bind', path, path]),
    ...[...rules].map(([path, writable]): Mount => [writable ? '--bind' : '--ro-bind', path, path]),
    ...links.map((path): Mount => ['--symlink', realpathSync(path), path]),
    ...(shown(cwd) ? [] : [['--dir', cwd] as const]),
  ];
  const depth = (mount: Mount): number => (mount.at(-1) as string).split('/').filter(Boolean).length;
  const outermost = hidden.filter((path) => !ancestors(path).some((up) => hidden.includes(up)));
  const folders = outermost.filter((path) => statSync(path).isDirectory());
  return [
    // An outer mount would cover an inner one that came before it.
    ...all.sort((a, b) => depth(a) - depth(b)),
    ...outermost.map((path): Mount => (folders.includes(path) ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path])),
    ...[...folders, ...(rules.get('/') ? [] : ['/'])].map((path): Mount => ['--remount-ro', path]),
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
