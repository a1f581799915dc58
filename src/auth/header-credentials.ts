import { describe, Failure } from '../protocol/errors.js';
import type { Log } from '../protocol/log.js';
import type { HttpHeaders } from '../protocol/service.js';
import type { Credentials } from '../wire/credentials.js';
import type { HeaderSources } from './header-sources.js';

type Headers = Record<string, string>;

/** Headers from a file or a command, read again when they are refused. OAuth adds a token if they hold none. */
export class HeaderCredentials implements Credentials {
  current: Headers | undefined = undefined;
  private reading: Promise<Headers> | undefined = undefined;
  private readonly closed = new AbortController();

  constructor(
    private readonly sources: HeaderSources,
    private readonly oauth: Credentials | undefined,
    private readonly log: Log,
  ) {}

  headers(method: string, url: URL): Headers | Promise<Headers> {
    const { current, oauth } = this;
    if (!current) return this.read().then(() => this.headers(method, url));
    if (!oauth || current.authorization) return current;
    return Promise.resolve(oauth.headers(method, url)).then((token) => ({ ...current, ...token }));
  }

  async challenged(status: number, headers: HttpHeaders, sent: Headers, attempt: number): Promise<boolean> {
    const differs = (given: Headers = {}): boolean => Object.keys(given).some((name) => given[name] !== sent[name]);
    if (attempt === 1 && (differs(this.current) || differs(await this.read()))) return true;
    if (!this.oauth || this.current?.authorization) return false;
    return this.oauth.challenged(status, headers, sent, attempt);
  }

  async close(): Promise<void> {
    this.closed.abort();
    await this.oauth?.close();
  }

  private read(): Promise<Headers> {
    const work = async (): Promise<Headers> => {
      try {
        const { readHeaders } = await import('./header-sources.js');
        this.current = await readHeaders(this.sources, this.closed.signal);
        return this.current;
      } catch (error) {
        if (!this.closed.signal.aborted) this.log.warn(describe(error));
        throw Failure.from(error).undelivered();
      } finally {
        this.reading = undefined;
      }
    };
    this.reading ??= work();
    return this.reading;
  }
}
