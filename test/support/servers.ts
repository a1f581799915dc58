/** The SDK fixture on each binding, as a target for the command. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fixture, folder, type Listening, listening } from './processes.js';

export const BINDINGS = ['modern-stdio', 'legacy-stdio', 'modern-http', 'legacy-http', 'legacy-sse'] as const;
export type Binding = (typeof BINDINGS)[number];

export class SdkServer implements AsyncDisposable {
  /** The arguments that name it to `serve` or `connect`. */
  target: string[] = [];
  private readonly files = folder();
  private readonly path = join(this.files.path, 'journal');
  private remote: Listening | undefined = undefined;
  private gates = 0;

  private constructor(private binding: Binding | 'dual-stdio') {
    writeFileSync(this.path, '');
  }

  static async start(binding: Binding | 'dual-stdio'): Promise<SdkServer> {
    const server = new SdkServer(binding);
    if (binding.endsWith('stdio'))
      server.target = ['--', 'env', `JOURNAL=${server.path}`, ...fixture('sdk-server', binding)];
    else await server.restart();
    return server;
  }

  /** A line for each call with a `tag` that began (`echo TAG`), and for each `wait` that was cancelled (`cancelled TAG`). */
  journal(): string[] {
    return readFileSync(this.path, 'utf8').split('\n').slice(0, -1);
  }

  /** A tool that is given `path` as its `gate` waits until it is opened. */
  gate(): { path: string; open(): void } {
    const path = join(this.files.path, `gate-${this.gates++}`);
    return { path, open: () => writeFileSync(path, '') };
  }

  /** Replaces a remote server with a new one on the same port. */
  async restart(binding = this.binding): Promise<void> {
    const port = this.remote && new URL(this.remote.url).port;
    await this.stop();
    this.binding = binding;
    this.remote = await listening(fixture('sdk-server', binding), { JOURNAL: this.path, PORT: port });
    this.target = [this.remote.url];
  }

  async stop(): Promise<void> {
    await this.remote?.[Symbol.asyncDispose]();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop();
    this.files[Symbol.dispose]();
  }
}
