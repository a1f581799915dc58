/** A client of each HTTP binding. All use the same ids and tokens, so that any mix-up shows. */
import { all, events, initialize, nextWith, rpc, toolCall, WireSession } from '../support/session.js';
import { answer, type Fields, messages, post, type RpcMessage } from '../support/wire.js';

export interface Client {
  /** All that came back for the call. */
  call(id: number, name: string, args: Fields): Promise<RpcMessage[]>;
  /** With `politely` false, it leaves as most clients do: without a word. */
  leave(politely: boolean): Promise<unknown>;
}

/** `base` is a URL to which `/mcp` or `/sse` is added. Resolves with undefined if the server turns the client away. */
export type Connect = (base: string, headers: Record<string, string>) => Promise<Client | undefined>;

const modern: Connect = async (base, headers) => ({
  call: async (id, name, args) =>
    all(
      messages(
        await post(
          `${base}/mcp`,
          'tools/call',
          { name, arguments: args, _meta: { progressToken: id } },
          { id, headers },
        ),
      ),
    ),
  leave: async () => {},
});

const session: Connect = async (base, headers) => {
  const client = new WireSession(`${base}/mcp`, { ...headers });
  const response = await client.post(initialize('2025-11-25'));
  if ((await answer(response)).error) return undefined;
  client.headers['mcp-session-id'] = response.headers.get('mcp-session-id') as string;
  await client.post(rpc(undefined, 'notifications/initialized'));
  const stream = await client.get();
  return {
    call: async (id, name, args) => all(messages(await client.post(toolCall(id, name, args, id)))),
    leave: async (politely) => Promise.all([stream.body?.cancel(), politely && client[Symbol.asyncDispose]()]),
  };
};

const sse: Connect = async (base, headers) => {
  const stream = events(await fetch(`${base}/sse`, { headers }));
  const client = new WireSession(`${base}/${(await nextWith(stream, 'data')).data}`, headers);
  /** A second answer to one request would come first for the next. */
  const exchange = async (request: Fields): Promise<RpcMessage[]> => {
    const received: RpcMessage[] = [];
    await client.post(request);
    do received.push((await nextWith(stream, 'message')).message as RpcMessage);
    while (received.at(-1)?.method !== undefined);
    return received;
  };
  const leave = (): Promise<unknown> => stream.return(undefined);
  if ((await exchange(initialize('2024-11-05'))).at(-1)?.error) return leave().then(() => undefined);
  await client.post(rpc(undefined, 'notifications/initialized'));
  return { call: (id, name, args) => exchange(toolCall(id, name, args, id)), leave };
};

export const CLIENTS: readonly Connect[] = [modern, modern, session, sse];
