/** `echo <modern|legacy> [stdio|http|sse] [number of tools]` */
import type { Era } from '../calls.js';
import { echoTools, type Incoming } from './echo-tools.js';
import { gathering, listen, onBody, onLines } from './plumbing.js';

const [era = 'modern', wire = 'stdio', count = '4'] = process.argv.slice(2);
const answer = echoTools(era as Era, Number(count));
const STREAM = { 'content-type': 'text/event-stream' };

if (wire === 'stdio') {
  const write = gathering(process.stdout, 'utf8');
  onLines(process.stdin, (line) => answer(JSON.parse(line), (_last, ...text) => write(...text, '\n')), 'utf8');
} else if (wire === 'http') {
  const session = era === 'legacy' ? ['mcp-session-id', 'one'] : [];
  listen((request, response) => {
    if (request.method !== 'POST') return void response.writeHead(request.url === '/mcp' ? 405 : 404).end();
    const take = (body: string): void => {
      const message: Incoming = JSON.parse(body);
      if (message.id === undefined || message.method === undefined) response.writeHead(202).end();
      answer(message, (last, ...text) => {
        const whole = last && !response.headersSent;
        if (whole) {
          const length = `${text.reduce((sum, part) => sum + Buffer.byteLength(part), 0)}`;
          response.writeHead(200, ['content-type', 'application/json', 'content-length', length, ...session]);
        } else if (!response.headersSent) response.writeHead(200, STREAM);
        const parts = whole ? text : ['data: ', ...text, '\n\n'];
        for (const part of parts.slice(0, -1)) response.write(part);
        response[last ? 'end' : 'write'](parts.at(-1));
      });
    };
    onBody(request, take, 'utf8');
  });
} else {
  const streams: ReturnType<typeof gathering>[] = [];
  listen((request, response) => {
    const write = streams[Number(request.url?.split('=')[1])];
    if (request.method === 'GET' && request.url === '/sse') {
      response.writeHead(200, STREAM).write(`event: endpoint\ndata: /messages?stream=${streams.length}\n\n`);
      streams.push(gathering(response, 'utf8'));
    } else if (write) {
      onBody(
        request,
        (body) => {
          response.writeHead(202, { 'content-length': 0 }).end();
          answer(JSON.parse(body), (_last, ...text) => write('data: ', ...text, '\n\n'));
        },
        'utf8',
      );
    } else response.writeHead(404).end();
  }, '/sse');
}
