/** Probes a URL. No request leaves its origin. */
import { probe as detect, initializeRequest } from '../eras/detect.js';
import { Json } from '../json/json.js';
import type { Address } from '../outbound/address.js';
import type { ClientTls } from '../outbound/agent.js';
import { ModernHttpLink } from '../outbound/http-modern.js';
import { SessionLink } from '../outbound/http-sessions.js';
import { SseLink } from '../outbound/http-sse.js';
import { describe, Failure } from '../protocol/errors.js';
import { newNotification } from '../protocol/message.js';
import { INITIALIZED } from '../protocol/methods.js';
import { LEGACY, MODERN } from '../protocol/versions.js';
import type { Credentials } from '../wire/credentials.js';
import { checkAuthorization } from './authorization.js';
import { type Examination, shorten } from './examination.js';
import { checkEnded, checkModern, checkModernOnly, checkSession, checkSse, checkSseStream } from './http-checks.js';
import { modernSounding, Sounder, WatchedClient } from './sounder.js';

/** How long the endpoint beside the one that was named has to show itself. */
const SIBLING_TIME = 3000;

export interface Remote {
  readonly address: Address;
  readonly tls: ClientTls | undefined;
  readonly credentials: Credentials | undefined;
}

/** Stored tokens are used and refreshed. A refusal that remains is a finding, and a 403 is what some checks hope for. */
function passive(credentials: Credentials): Credentials {
  return {
    headers: (method, url) => credentials.headers(method, url),
    challenged: async (status, ...rest) => status === 401 && credentials.challenged(status, ...rest).catch(() => false),
    close: () => credentials.close(),
  };
}

class UrlProbe {
  private readonly clients: WatchedClient[] = [];
  private readonly client: WatchedClient;
  private readonly sounder: Sounder;

  constructor(
    private readonly exam: Examination,
    private readonly remote: Remote,
  ) {
    this.client = this.clientFor(remote.address, remote.credentials && passive(remote.credentials));
    this.sounder = new Sounder(exam, this.client);
  }

  async run(): Promise<void> {
    const { exam } = this;
    if (!(await this.knock()) || !(await this.tryModern())) return;
    for (const version of LEGACY) if (!(await this.trySession(version))) break;
    if (exam.clients.size > 0) {
      exam.report.transport = 'streamable-http';
      if (!exam.clients.has('legacy-http')) await checkModernOnly(this.sounder);
      await this.findSse();
    } else if (!this.refusedAccess() && !exam.has('unreachable')) await this.trySse();
  }

  async close(): Promise<void> {
    await Promise.all(this.clients.map((client) => client.close()));
  }

  private clientFor(address: Address, credentials?: Credentials): WatchedClient {
    const client = new WatchedClient(address, this.remote.tls, credentials);
    this.clients.push(client);
    return client;
  }

  /** Asks with no credentials, to learn what the server wants. Says whether it is there at all. */
  private async knock(): Promise<boolean> {
    const { exam } = this;
    const { address } = this.remote;
    const { host } = address.headers;
    const stranger = new Sounder(exam, this.clientFor({ ...address, headers: host ? { host } : {} }));
    const started = performance.now();
    exam.settings.onStep('connecting');
    const answer = await exam.attempt(async ({ cancel }) =>
      stranger.read(await stranger.open(modernSounding('server/discover'), cancel)),
    );
    if (answer instanceof Failure) {
      exam.found('unreachable', describe(answer));
      return false;
    }
    exam.report.startupMs = Math.round(performance.now() - started);
    exam.report.authorization =
      answer.status === 401
        ? await checkAuthorization(stranger, address, answer.headers['www-authenticate'])
        : { kind: answer.status === 403 ? 'other' : 'none' };
    return true;
  }

  private refusedAccess(): boolean {
    return [401, 403].includes(this.client.last?.response.statusCode ?? 0);
  }

  /** Records why a server that has taken no revision gave no answer. */
  private async explain(failure: Failure): Promise<void> {
    const { exam } = this;
    const { address, credentials } = this.remote;
    if (!this.refusedAccess()) return exam.found('unreachable', describe(failure));
    const sent = { ...address.headers, ...(await credentials?.headers('POST', address.url)) };
    exam.report.refused = {};
    if (Object.keys(sent).length > 0) exam.found('credentials-refused', describe(failure));
    else if (failure.kind === 'forbidden') exam.found('unreachable', describe(failure));
    else {
      if (exam.report.authorization?.kind === 'none') exam.report.authorization = { kind: 'other' };
      exam.report.notes.push('Not checked: all that needs credentials. Run mcp-ferry login, or pass --header');
    }
  }

  /** Says whether there is any use in going on. */
  private async tryModern(): Promise<boolean> {
    const { exam } = this;
    const link = new ModernHttpLink(exam.settings.context, this.client);
    exam.settings.onStep(`trying ${MODERN}`);
    const verdict = await exam.attempt((call) => detect(link, call, false));
    if (verdict instanceof Failure) {
      // A legacy server may fail on a request that it does not expect.
      exam.report.refused[MODERN] = shorten(describe(verdict));
      if (!this.refusedAccess()) return true;
      await this.explain(verdict);
      return false;
    }
    if (await exam.discovered(link, verdict.discovered)) {
      exam.clients.add('modern-http');
      await checkModern(this.sounder);
    }
    return true;
  }

  /** Tries one legacy revision on Streamable HTTP, and says whether there is any use in going on. */
  private async trySession(version: string): Promise<boolean> {
    const { exam, client } = this;
    const link = new SessionLink(exam.settings.context, client);
    try {
      const result = await exam.initialize(link, version);
      if (result instanceof Failure && exam.clients.size === 0) await this.explain(result);
      if (result instanceof Failure) return false;
      if (result) await this.useSession(link, version, result);
      return true;
    } finally {
      await link.close();
    }
  }

  private async useSession(link: SessionLink, version: string, result: Json): Promise<void> {
    const { exam, client } = this;
    const identity = result.get('serverInfo');
    if (exam.clients.has('legacy-http')) return exam.survey(link, version, result, identity);
    exam.clients.add('legacy-http');
    const id = client.last?.response.headers['mcp-session-id'];
    const session = { 'mcp-protocol-version': version, ...(id && { 'mcp-session-id': id }) };
    const sounder = new Sounder(exam, client, client.last?.outgoing.cookies);
    // Sent through the link, this would open the GET stream, of which many servers allow only one.
    await sounder.check('the handshake', { message: newNotification(INITIALIZED), headers: session });
    await exam.survey(link, version, result, identity);
    await checkSession(sounder, session, version);
    await link.close();
    const { last } = client;
    if (last?.outgoing.method === 'DELETE')
      await checkEnded(sounder, session, version, last.response.statusCode as number);
  }

  private async trySse(): Promise<void> {
    const { exam } = this;
    // The stream is judged first, since a link would wait on one that is held back.
    if (!(await checkSseStream(this.sounder)) && !this.refusedAccess()) return;
    for (const version of LEGACY) {
      const link = new SseLink(exam.settings.context, this.client);
      try {
        const connected = await exam.attempt(() => link.connect());
        if (connected instanceof Failure) return await this.explain(connected);
        if (!connected) return;
        exam.report.transport = 'http+sse';
        delete exam.report.refused[version];
        const result = await exam.initialize(link, version);
        if (!(result instanceof Json)) continue;
        exam.clients.add('http+sse');
        link.notify(newNotification(INITIALIZED));
        await exam.survey(link, version, result, result.get('serverInfo'));
      } finally {
        await link.close();
      }
    }
    if (!exam.clients.has('http+sse')) return;
    await checkSse(this.sounder);
    await this.findStreamable();
  }

  /** By convention, a server that has both transports has /mcp and /sse side by side. */
  private sibling(from: string, to: string): WatchedClient | undefined {
    const { address, credentials } = this.remote;
    const url = new URL(address.url);
    url.pathname = url.pathname.replace(new RegExp(`/${from}/?$`), `/${to}`);
    if (url.pathname === address.url.pathname) return undefined;
    return this.clientFor({ ...address, url }, credentials && passive(credentials));
  }

  private async findSse(): Promise<void> {
    const { exam } = this;
    const client = this.sibling('mcp', 'sse');
    if (!client || exam.has('buffered-stream')) return;
    const link = new SseLink(exam.settings.context, client);
    const connected = await exam.attempt(() => link.connect(), SIBLING_TIME).finally(() => link.close());
    if (connected !== true) return;
    exam.clients.add('http+sse');
    exam.report.notes.push(`HTTP+SSE is at ${client.address.url.pathname}`);
  }

  private async findStreamable(): Promise<void> {
    const { exam } = this;
    const { context } = exam.settings;
    const client = this.sibling('sse', 'mcp');
    if (client) {
      const modern = await exam.attempt((call) => detect(new ModernHttpLink(context, client), call, false));
      if (!(modern instanceof Failure) && modern.discovered) exam.clients.add('modern-http');
      const link = new SessionLink(context, client);
      const legacy = await exam
        .attempt((call) => link.request(initializeRequest(Json.EMPTY), call))
        .finally(() => link.close());
      if (!(legacy instanceof Failure) && legacy.result) exam.clients.add('legacy-http');
    }
    if (exam.clients.size > 1) exam.report.notes.push(`Streamable HTTP is at ${client?.address.url.pathname}`);
    else exam.found('sse-only', 'It refuses initialize by POST, and GET opens a stream with an endpoint event');
  }
}

export async function probeUrl(exam: Examination, remote: Remote): Promise<void> {
  const probe = new UrlProbe(exam, remote);
  await probe.run().finally(() => probe.close());
  if (exam.settings.quietStream !== undefined && !exam.report.quietStream) {
    exam.report.notes.push('Not checked: a quiet stream (the server kept none open)');
  }
}
