/**
 * The floor: relays with no checks, which rely on the benchmark's own way of writing a message.
 * `relay serve <command…>`, `relay serve <url>`, `relay connect <url>`.
 */
import { spawn } from 'node:child_process';
import { Agent, request as httpRequest, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import { gathering, listen, onBody, onLines } from './plumbing.js';

const [mode, target = '', ...args] = process.argv.slice(2);
const RING = 4096;
const HEAD = '{"jsonrpc":"2.0","id":';

function reply(response: ServerResponse, body: string): void {
  response.writeHead(200, ['content-type', 'application/json', 'content-length', `${body.length}`]).end(body, 'latin1');
}

function poster(): (body: string, take: (answer: string) => void) => void {
  const { hostname: host, port, pathname: path } = new URL(target);
  const agent = new Agent({ keepAlive: true });
  return (body, take) => {
    const headers: OutgoingHttpHeaders = { 'content-type': 'application/json', 'content-length': body.length };
    httpRequest({ host, port, path, agent, method: 'POST', headers }, (answer) => onBody(answer, take)).end(
      body,
      'latin1',
    );
  };
}

if (mode === 'connect') {
  const post = poster();
  const write = gathering(process.stdout);
  onLines(process.stdin, (line) => post(line, (answer) => answer && write(`${answer}\n`)));
} else if (target.startsWith('http')) {
  const post = poster();
  listen((request, response) => onBody(request, (body) => post(body, (answer) => reply(response, answer))));
} else {
  const child = spawn(target, args, { stdio: ['pipe', 'pipe', 'ignore'] });
  const write = gathering(child.stdin);
  // A ring, since a Map would keep answered calls alive and slow the floor.
  const waiting: ([id: string, ServerResponse] | undefined)[] = new Array(RING).fill(undefined);
  let count = 0;
  const split = (line: string): [id: string, rest: string] => {
    const end = line.indexOf(',', HEAD.length);
    return [line.slice(HEAD.length, end), line.slice(end)];
  };
  onLines(child.stdout, (line) => {
    const [own, rest] = split(line);
    const [id, response] = waiting[Number(own) % RING] as [string, ServerResponse];
    waiting[Number(own) % RING] = undefined;
    reply(response, HEAD + id + rest);
  });
  listen((request, response) =>
    onBody(request, (body) => {
      if (!body.startsWith(HEAD)) return void response.writeHead(202).end();
      const [id, rest] = split(body);
      waiting[++count % RING] = [id, response];
      write(`${HEAD}${count}${rest}\n`);
    }),
  );
}
