/** Light clients for the work that wrk cannot do, because one request depends on another. */
import { Agent, type IncomingMessage, request } from 'node:http';
import { INITIALIZED, initialize, POST } from './calls.js';
import { onBody, onLines } from './programs/plumbing.js';
import { checkReply, idOf } from './stdio-client.js';

type Headers = Readonly<Record<string, string>>;

export class HttpClient implements Disposable {
  private readonly agent = new Agent({ keepAlive: true });

  open(url: string | URL, method: string, headers: Headers, body?: string): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      request(url, { method, headers, agent: this.agent }, resolve).on('error', reject).end(body);
    });
  }

  async send(url: string | URL, method: string, headers: Headers, body?: string): Promise<[string, IncomingMessage]> {
    const response = await this.open(url, method, headers, body);
    const text = await new Promise<string>((resolve) => onBody(response, resolve));
    if (Number(response.statusCode) >= 300) throw new Error(`HTTP ${response.statusCode}: ${text.slice(0, 200)}`);
    return [text, response];
  }

  /** Sends text with `id` for each `@ID@`, and checks the reply. */
  async call(url: string, headers: Headers, template: string, id: number): Promise<void> {
    const [reply] = await this.send(url, 'POST', headers, template.replaceAll('@ID@', `${id}`));
    checkReply(reply, template, id);
  }

  /** Opens an HTTP+SSE session, and gives the function that makes a call in it. */
  async openSse(url: URL): Promise<(template: string, id: number) => Promise<void>> {
    const stream = await this.open(url, 'GET', { Accept: 'text/event-stream' });
    const waiting = new Map<number, (line: string) => void>();
    const endpoint = await new Promise<URL>((resolve) => {
      onLines(
        stream.on('error', () => {}),
        (line) => {
          if (line.startsWith('data: {')) waiting.get(idOf(line))?.(line);
          else if (line.startsWith('data: ')) resolve(new URL(line.slice(6), url));
        },
      );
    });
    const call = async (template: string, id: number): Promise<void> => {
      const reply = new Promise<string>((resolve) => waiting.set(id, resolve));
      await this.send(endpoint, 'POST', POST, template.replaceAll('@ID@', `${id}`));
      checkReply(await reply, template, id);
      waiting.delete(id);
    };
    await call(initialize(), 0);
    await this.send(endpoint, 'POST', POST, INITIALIZED);
    return call;
  }

  [Symbol.dispose](): void {
    this.agent.destroy();
  }
}
