/** How a remote is reached: headers, proxies, TLS, cookies and sockets. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import https from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Env, folder, run } from '../support/processes.js';
import { META, type RpcMessage } from '../support/wire.js';
import { DONE, Mock } from './mock.js';

/** An address that reaches our own servers on this machine, and that the bridge does not count as loopback. */
const FAR = '0.0.0.0';
const NO_PROXIES = Object.fromEntries(
  ['http_proxy', 'https_proxy', 'all_proxy', 'no_proxy'].flatMap((name) => [
    [name, ''],
    [name.toUpperCase(), ''],
  ]),
);

const files = folder();
const file = (name: string): string => join(files.path, name);

beforeAll(() => {
  for (const name of ['server', 'client']) {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', file(`${name}.key`)];
    const subject = ['-subj', `/CN=${name}`, '-addext', `subjectAltName=IP:127.0.0.1,IP:${FAR}`];
    execFileSync('openssl', ['req', '-x509', ...key, ...subject, '-out', file(`${name}.pem`)], { stdio: 'ignore' });
  }
});

afterAll(() => files[Symbol.dispose]());

function secure(options: https.ServerOptions = {}): Promise<Mock> {
  const identity = { cert: readFileSync(file('server.pem')), key: readFileSync(file('server.key')) };
  return new Mock('modern', undefined, (listener) =>
    https.createServer({ ...identity, ...options }, listener),
  ).listen();
}

/** One call through `connect`. */
async function call(args: string[], env?: Env): Promise<RpcMessage & { status: number | null; stderr: string }> {
  const line = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'any', _meta: META } });
  const { status, stdout, stderr } = await run(['connect', ...args], { ...NO_PROXIES, ...env }, `${line}\n`);
  return { ...JSON.parse(stdout || '{}'), status, stderr };
}

/** A proxy to one port on loopback, that wants a password and notes what it is asked for. */
async function proxyTo(port: number): Promise<AsyncDisposable & { url: string; asked: string[] }> {
  const asked: string[] = [];
  const PASSWORD = `Basic ${btoa('user:pass')}`;
  const server = createServer((incoming, outgoing) => {
    const { method, headers, url = '' } = incoming;
    if (headers['proxy-authorization'] !== PASSWORD) return outgoing.writeHead(407).end();
    asked.push(url);
    const onward = request({ host: '127.0.0.1', port, method, headers, path: new URL(url).pathname }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode as number, answer.headers)),
    );
    return incoming.pipe(onward);
  }).on('connect', ({ url = '', headers }, socket) => {
    socket.on('error', () => {});
    if (headers['proxy-authorization'] !== PASSWORD) return socket.end('HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n');
    asked.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    return socket.pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://user:pass@127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, asked, [Symbol.asyncDispose]: async () => void server.close() };
}

describe('headers', () => {
  test('--header is expanded and sent on every request', async () => {
    await using mock = await new Mock('legacy').listen();
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the command expands it
    const args = ['--header', 'Authorization: Bearer ${KEY}', mock.url];
    expect((await call(args, { KEY: 's3cret' })).result).toMatchObject(DONE);
    expect(new Set(mock.seen.map(({ verb, headers }) => `${verb} ${headers.authorization}`))).toEqual(
      new Set(['POST', 'GET', 'DELETE'].map((verb) => `${verb} Bearer s3cret`)),
    );
    expect(await call(args)).toMatchObject({ status: 2, stderr: expect.stringContaining('KEY') });
    expect(await call(args, { KEY: 'a\r\nx-other: b' })).toMatchObject({ status: 2 });
  });

  test('a length that was copied with the other headers is not sent', async () => {
    await using mock = await new Mock('modern').listen();
    const copied = ['--header', 'Content-Length: 3', '--header', 'Transfer-Encoding: chunked'];
    expect((await call([...copied, mock.url])).result).toMatchObject(DONE);
  });

  test('credentials need --allow-http to leave loopback in the clear', async () => {
    await using mock = await new Mock('modern').listen();
    const url = `http://${FAR}:${mock.port}/mcp`;
    for (const args of [['--header', 'X-Key: 1', url], [url.replace('//', '//user:100%@')]]) {
      mock.seen.length = 0;
      expect(await call(args)).toMatchObject({ status: 2, stderr: expect.stringContaining('--allow-http') });
      expect(mock.seen).toEqual([]);
      expect((await call(['--allow-http', ...args])).result).toMatchObject(DONE);
    }
    expect(mock.seen[0]?.headers.authorization).toBe(`Basic ${btoa('user:100%')}`);
  });

  test('a redirect is followed on the same origin only', async () => {
    await using other = await new Mock('modern').listen();
    await using mock = await new Mock(
      'modern',
      ({ url }, reply) => url !== '/mcp/' && reply.status(307, { location: url === '/mcp' ? '/mcp/' : other.url }),
    ).listen();
    expect((await call([mock.url])).result).toMatchObject(DONE);
    expect((await call([`${mock.url}/away`])).error?.message).toMatch(/another origin/);
    expect(other.seen).toEqual([]);
  });

  test("a load balancer's cookie is sent back", async () => {
    await using mock = await new Mock('legacy', ({ method }, { raw }) => {
      if (method === 'initialize') raw.setHeader('set-cookie', ['replica=b; Path=/', 'other=1; Path=/elsewhere']);
    }).listen();
    await call([mock.url]);
    expect(mock.all('tools/call')[0]?.headers.cookie).toBe('replica=b');
  });
});

test('a Unix socket', async () => {
  await using mock = await new Mock('legacy').listen(file('a server.sock'));
  expect((await call([`${mock.url}#/v1/mcp`])).result).toMatchObject(DONE);
  expect(mock.all('tools/call')[0]?.url).toBe('/v1/mcp');
});

describe('TLS', () => {
  test('a private authority is trusted only with --ca-file, and the real error is shown', async () => {
    await using mock = await secure();
    const url = mock.url.replace('http', 'https');
    expect((await call([url])).error).toMatchObject({
      message: expect.stringContaining('SELF_SIGNED_CERT'),
      data: { mayHaveRun: false },
    });
    writeFileSync(file('windows.pem'), `\ufeff${readFileSync(file('server.pem'), 'utf8').replaceAll('\n', '\r\n')}`);
    expect((await call(['--ca-file', file('windows.pem'), url])).result).toMatchObject(DONE);
    writeFileSync(file('binary.der'), Buffer.of(0x30, 0x82));
    expect(await call(['--ca-file', file('binary.der'), url])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('PEM'),
    });
  });

  test('a client certificate', async () => {
    await using mock = await secure({ requestCert: true, ca: readFileSync(file('client.pem')) });
    const args = ['--ca-file', file('server.pem'), mock.url.replace('http', 'https')];
    expect((await call(args)).error?.message).toMatch(/CERTIFICATE_REQUIRED|ECONNRESET|EPIPE/);
    const identity = ['--client-cert', file('client.pem'), '--client-key', file('client.key')];
    expect((await call([...identity, ...args])).result).toMatchObject(DONE);
  });
});

describe.each(['http', 'https'])('a proxy for %s', (scheme) => {
  test('is used, but not for loopback or what NO_PROXY names', async () => {
    await using mock = await (scheme === 'https' ? secure() : new Mock('modern').listen());
    await using proxy = await proxyTo(mock.port);
    const variable = `${scheme.toUpperCase()}_PROXY`;
    const through = (host: string, env?: Env): Promise<RpcMessage> =>
      call(['--ca-file', file('server.pem'), `${scheme}://${host}:${mock.port}/mcp`], {
        [variable]: proxy.url,
        ...env,
      });
    expect((await through('127.0.0.1')).result).toMatchObject(DONE);
    expect((await through(FAR, { NO_PROXY: FAR })).result).toMatchObject(DONE);
    expect((await through(FAR, { [variable]: proxy.url.replace('user:pass@', '') })).error?.message).toMatch(
      /proxy wants credentials/,
    );
    expect(proxy.asked).toEqual([]);
    expect((await through(FAR)).result).toMatchObject(DONE);
    expect(new Set(proxy.asked)).toEqual(
      new Set([scheme === 'http' ? `http://${FAR}:${mock.port}/mcp` : `${FAR}:${mock.port}`]),
    );
  });
});
