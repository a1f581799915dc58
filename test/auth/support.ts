import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../support/nginx.js';
import { type Env, FERRY, fixture, folder, type Listening, listening, Running } from '../support/processes.js';
import { type Fields, META, type PostOptions, type RpcMessage } from '../support/wire.js';

export function bearer(token: string, headers?: Record<string, string>): PostOptions {
  return { headers: { authorization: `Bearer ${token}`, ...headers } };
}

/** `serve`, for the tokens of an issuer. */
export async function protectedBy(
  issuer: string,
  flags: readonly string[] = [],
  env: Env = {},
  child: readonly string[] = fixture('scripted', 'modern'),
): Promise<Listening> {
  const port = `${await freePort()}`;
  const named = ['--issuer', issuer, '--public-url', `http://127.0.0.1:${port}/mcp`];
  return listening([...FERRY, 'serve', '--port', port, ...named, ...flags, '--', ...child], env);
}

/** A self-signed certificate for loopback and `*.test`, as files in `path` and as text. */
export function certificate(path: string): { certFile: string; keyFile: string; cert: string; key: string } {
  const [certFile, keyFile] = [join(path, 'cert.pem'), join(path, 'key.pem')];
  const names = 'subjectAltName=IP:127.0.0.1,DNS:mcp.test,DNS:issuer.test';
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', keyFile];
  execFileSync('openssl', ['req', '-x509', ...key, '-out', certFile, '-subj', '/CN=test', '-addext', names], {
    stdio: 'ignore',
  });
  return { certFile, keyFile, cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8') };
}

/** The command under one user's state folder. */
export class Host extends Running {
  private ids = 0;

  /** The page that the `count`th login asks a person to open. */
  async loginUrl(count = 1): Promise<string> {
    const pattern = new RegExp(`(?:[^]*?"To log in, open (\\S+) ){${count}}`);
    return (await this.printed(pattern))[1] as string;
  }

  /** Follows that page's redirects, as a browser would, and gives the last page. */
  async approve(count?: number): Promise<string> {
    return (await fetch(await this.loginUrl(count))).text();
  }

  /** Calls a tool on stdio, and gives the text of its result or error. */
  async call(name = 'echo', args: Fields = { text: 'hello' }): Promise<string> {
    const id = ++this.ids;
    const params = { name, arguments: args, _meta: META };
    this.process.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method: 'tools/call', params })}\n`);
    for (let ended = false; ; ) {
      const answers: RpcMessage[] = this.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
      const answer = answers.find((one) => one.id === id);
      if (answer) return (answer.result?.content?.[0]?.text ?? answer.error?.message) as string;
      if (ended) throw new Error(`It ended without an answer:\n${this.stderr}`);
      const data = new Promise<false>((resolve) => this.process.stdout.once('data', () => resolve(false)));
      ended = await Promise.race([data, this.exited.then(() => true)]);
    }
  }
}

/** Someone with a state folder, and no browser but the test. */
export class User implements Disposable {
  private readonly state = folder();
  readonly path = this.state.path;
  readonly env: Env = { XDG_STATE_HOME: this.path, BROWSER: 'true', MCP_FERRY_LOGIN_TIMEOUT: '100s' };

  start(args: readonly string[], env?: Env): Host {
    return new Host([...FERRY, ...args], { ...this.env, ...env });
  }

  async logIn(url: string, ...flags: string[]): Promise<void> {
    const login = this.start(['login', ...flags, url]);
    await login.approve();
    if ((await login.exited) !== 0) throw new Error(login.stderr);
  }

  /** The one stored file, if there is one. */
  get file(): string | undefined {
    const logins = join(this.path, 'mcp-ferry', 'logins');
    const name = readdirSync(logins).find((one) => one.endsWith('.json'));
    return name && join(logins, name);
  }

  get tokens(): Fields | undefined {
    return this.file ? JSON.parse(readFileSync(this.file, 'utf8')).logins[0]?.tokens : undefined;
  }

  /** Changes the stored tokens, as time or the issuer would have. */
  alter(changes: Fields = { renewAt: 1, expiresAt: 1 }): void {
    const stored = JSON.parse(readFileSync(this.file as string, 'utf8'));
    Object.assign(stored.logins[0].tokens, changes);
    writeFileSync(this.file as string, JSON.stringify(stored));
  }

  [Symbol.dispose](): void {
    this.state[Symbol.dispose]();
  }
}
