import { copyIn, messageOut } from '../embedded/values.js';
import { ClientChannel } from '../inbound/channel.js';
import type { Message } from '../protocol/message.js';
import { LOCAL, type Source } from '../protocol/service.js';
import { type Closable, closable, type OutletOptions, openOutlet } from './outlet.js';

/** A `Transport` of either SDK line. Closing the client closes it, and its source. */
export interface ClientTransport extends Closable {
  start(): Promise<void>;
  send(message: object): Promise<void>;
  onmessage?(message: object): void;
  onerror?: (error: Error) => void;
  onclose?: () => void;
}

/** Offers a source to the official `Client`, in this process: `await client.connect(clientTransport(source))`. */
export function clientTransport(source: Source, options: OutletOptions = {}): ClientTransport {
  const { dispatcher } = openOutlet(source, options, true);
  const { service, context } = dispatcher;
  let starting: Promise<void> | undefined;
  let closed = false;
  const channel = new ClientChannel({
    dispatcher,
    principal: LOCAL,
    modernOnly: options.modernOnly,
    write(message) {
      try {
        // No SDK client sends a batch, so none is answered.
        transport.onmessage?.(messageOut<object>(message as Message));
      } catch (error) {
        transport.onerror?.(error as Error);
      }
    },
  });
  const transport: ClientTransport = {
    start() {
      starting ??= service.start().catch(async (error) => {
        await transport.close();
        throw error;
      });
      return starting;
    },
    async send(message) {
      if (closed) throw new Error('The transport is closed; make another with clientTransport');
      channel.receive(copyIn(message, context.maxMessage).bytes);
    },
    ...closable(async () => {
      closed = true;
      channel.close();
      await service.close();
      transport.onclose?.();
    }),
  };
  return transport;
}
