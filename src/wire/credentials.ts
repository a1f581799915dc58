import type { HttpHeaders } from '../protocol/service.js';

/** Authorizes the requests to one remote server. Any number may be in flight at once. */
export interface Credentials {
  /** Headers for one request. Give them without a promise when they are at hand. */
  headers(method: string, url: URL): Record<string, string> | Promise<Record<string, string>>;
  /**
   * The server answered 401 or 403 to a request that carried `sent`; `attempt` counts its refusals from 1. Resolves
   * true to have it sent again, false to let the refusal stand. Rejects with a Failure that says what to do.
   */
  challenged(status: number, headers: HttpHeaders, sent: Record<string, string>, attempt: number): Promise<boolean>;
  close(): Promise<void>;
}
