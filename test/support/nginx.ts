/** A real nginx on loopback, with its files in a folder of its own. */
import { once } from 'node:events';
import { chmodSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { folder, Running } from './processes.js';

export interface Nginx extends AsyncDisposable {
  /** Such as `http://127.0.0.1:40123`. */
  readonly origin: string;
}

/** A port that was free a moment ago, for a program that cannot pick one and say which. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** `server` is the inside of the one `server` block; `http` goes beside that block, for an `upstream`. */
export async function nginx(server: string, http = ''): Promise<Nginx> {
  const files = folder();
  const port = await freePort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`);
  // Under root, the worker runs as another user.
  chmodSync(files.path, 0o755);
  writeFileSync(
    join(files.path, 'nginx.conf'),
    `daemon off; pid nginx.pid; error_log stderr notice; events {}
    http { access_log off; ${temporary.join(' ')} ${http} server { listen 127.0.0.1:${port}; ${server} } }`,
  );
  const running = new Running(['nginx', '-e', 'stderr', '-p', files.path, '-c', 'nginx.conf'], {
    PATH: `${process.env.PATH}${delimiter}/usr/sbin`,
  });
  await running.printed(/start worker process/);
  return {
    origin: `http://127.0.0.1:${port}`,
    async [Symbol.asyncDispose]() {
      await running[Symbol.asyncDispose]();
      files[Symbol.dispose]();
    },
  };
}

/** nginx in front of the server at `url`, with its defaults but for `directives`, such as `proxy_read_timeout 2s;`. */
export function nginxBefore(url: string, directives = ''): Promise<Nginx> {
  return nginx(`location / { proxy_pass ${new URL(url).origin}; proxy_http_version 1.1; ${directives} }`);
}
