import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

export interface Cutter extends Disposable {
  readonly url: string;
  /** Everything that clients have sent, and everything that they were sent. */
  readonly seen: { up: string; down: string };
  /** Resets every connection. */
  cut(): void;
}

/** A TCP relay on loopback to the server at `url`. */
export async function cutter(url: string): Promise<Cutter> {
  const sockets = new Set<Socket>();
  const seen = { up: '', down: '' };
  const relay = (from: Socket, to: Socket, way: keyof typeof seen): void => {
    sockets.add(from);
    from.on('error', () => {}).on('close', () => sockets.delete(from) && to.destroy());
    from.pipe(to);
    from.on('data', (chunk) => {
      seen[way] += chunk;
    });
  };
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(url).port), '127.0.0.1');
    relay(client, upstream, 'up');
    relay(upstream, client, 'down');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const cut = (): void => {
    for (const socket of sockets) socket.resetAndDestroy();
  };
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`,
    seen,
    cut,
    [Symbol.dispose]() {
      server.close();
      cut();
    },
  };
}
