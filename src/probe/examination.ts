/** One probe in progress: its limits, the report so far, and the steps that every transport shares. */
import { Json } from '../json/json.js';
import { type Cancel, within } from '../protocol/cancel.js';
import { describe, Failure } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import type { Link } from '../protocol/link.js';
import { errorCode, errorMessage, newRequest, type Response } from '../protocol/message.js';
import { metaOf, modernMeta, SERVER_INFO } from '../protocol/meta.js';
import { LISTS } from '../protocol/methods.js';
import { type Call, type Context, LOCAL, ownCall } from '../protocol/service.js';
import { LEGACY, MODERN } from '../protocol/versions.js';
import { flawOf } from '../wire/list-items.js';
import { allPages } from '../wire/pages.js';
import { looksSecret, toolMirrors } from '../wire/tool-mirrors.js';
import { CLIENTS, type ClientKind, type Finding, type ProbeReport } from './report.js';
import { newFinding, type RuleId } from './rules.js';

const MAX_EVIDENCE = 12;
const MAX_LINE = 300;

export interface Settings {
  readonly context: Context;
  /** The longest wait for one answer, in milliseconds. */
  readonly timeout: number;
  /** How long to hold a quiet stream, if at all. */
  readonly quietStream: number | undefined;
  readonly cancel: Cancel;
  readonly onStep: (step: string) => void;
}

export function shorten(text: string, limit = MAX_LINE): string {
  return text.length > limit ? `${text.slice(0, limit)}...` : text;
}

function errorText(response: Response): string {
  return shorten(`error ${errorCode(response)}: ${errorMessage(response)}`);
}

export function emptyReport(target: string): ProbeReport {
  return { format: 1, target, ok: true, versions: [], refused: {}, counts: {}, clients: [], findings: [], notes: [] };
}

export class Examination {
  readonly report: ProbeReport;
  readonly clients = new Set<ClientKind>();

  constructor(
    target: string,
    readonly settings: Settings,
  ) {
    this.report = emptyReport(target);
  }

  /** The newest revision that the server has taken: the one that it is judged by, unless a check names another. */
  get claimed(): string {
    return this.report.versions[0] ?? MODERN;
  }

  /** Records a finding, or adds evidence to it. */
  found(id: RuleId, evidence: string, version = this.claimed, severity?: Finding['severity']): void {
    const { findings } = this.report;
    const fresh = newFinding(id, version, severity);
    const finding = findings.find((known) => known.id === id && known.severity === fresh.severity) ?? fresh;
    if (finding === fresh) findings.push(fresh);
    const line = finding.evidence.length < MAX_EVIDENCE ? shorten(evidence) : 'and more';
    if (!finding.evidence.includes(line)) finding.evidence.push(line);
  }

  has(id: RuleId): boolean {
    return this.report.findings.some((finding) => finding.id === id);
  }

  /** Runs `work` under the timeout. Whatever it leaves open is cancelled. A Failure is given back, not thrown. */
  async attempt<T>(work: (call: Call) => Promise<T>, ms = this.settings.timeout): Promise<T | Failure> {
    const { cancel: whole } = this.settings;
    const outcome = await within(ms, 'No answer', (cancel) =>
      whole.race(work(ownCall(LOCAL, cancel))).finally(() => setImmediate(() => cancel.fire('No longer needed'))),
    ).catch((error: unknown) => {
      if (error instanceof Failure) return error;
      throw error;
    });
    if (whole.reason) throw whole.reason;
    return outcome;
  }

  /** Takes what `server/discover` gave, if the server is modern. Says whether it is. */
  async discovered(link: Link, result: Json | undefined): Promise<boolean> {
    if (!result) this.report.refused[MODERN] = 'server/discover gave no result with this revision';
    else await this.survey(link, MODERN, result, metaOf(result).get(SERVER_INFO));
    return result !== undefined;
  }

  /** Opens with one legacy revision. Gives the server's result if it took that one. */
  async initialize(link: Link, version: string): Promise<Json | Failure | undefined> {
    this.settings.onStep(`trying ${version}`);
    const request = newRequest('initialize', { protocolVersion: version, capabilities: {}, clientInfo: FERRY });
    const response = await this.attempt((call) => link.request(request, call));
    const { refused } = this.report;
    if (response instanceof Failure) {
      refused[version] = shorten(describe(response));
      return response;
    }
    const agreed = response.result?.get('protocolVersion')?.string;
    if (agreed === version) return response.result;
    refused[version] = response.result ? shorten(`it offers ${agreed ?? 'no revision'}`) : errorText(response);
    return undefined;
  }

  /** Records a revision that the server took. The newest one gives the identity, the capabilities and the lists. */
  async survey(link: Link, version: string, result: Json, identity: Json | undefined): Promise<void> {
    const { report } = this;
    if (report.versions.push(version) > 1) return;
    const text = (key: string): string => shorten(identity?.get(key)?.string ?? '', 100);
    const capabilities = Json.fromMembers(result.get('capabilities')?.members ?? []);
    report.server = identity && { name: text('name'), version: text('version') };
    report.capabilities = capabilities.value as Record<string, unknown>;
    for (const { name, method } of LISTS) {
      if (!capabilities.get(name)) continue;
      this.settings.onStep(`listing ${name}`);
      const items = await this.attempt((call) =>
        allPages(name, (params) => this.page(link, name, method, params, call)),
      );
      if (items instanceof Failure) {
        // Only the modern revision makes it a MUST.
        this.found('list-failed', `${method}: ${describe(items)}`, version, version === MODERN ? 'fault' : 'warning');
        continue;
      }
      report.counts[name] = items.length;
      for (const item of items) this.checkItem(name, item);
    }
  }

  finish(): ProbeReport {
    const { report } = this;
    const isFault = (finding: Finding): boolean => finding.severity === 'fault';
    if (
      report.versions.length === 0 &&
      LEGACY.every((version) => report.refused[version]) &&
      !report.findings.some(isFault)
    ) {
      for (const [version, reason] of Object.entries(report.refused))
        this.found('no-revision', `${version}: ${reason}`);
    }
    report.findings.sort((a, b) => Number(isFault(b)) - Number(isFault(a)));
    report.clients = CLIENTS.filter((kind) => this.clients.has(kind));
    report.ok = !report.findings.some(isFault);
    return report;
  }

  private async page(link: Link, key: string, method: string, params: Json, call: Call): Promise<Response> {
    const meta = this.claimed === MODERN ? modernMeta(Json.EMPTY, FERRY) : undefined;
    const response = await link.request(newRequest(method, params.with('_meta', meta)), call);
    if (response.error) throw new Failure('unavailable', errorText(response));
    if (response.result?.get(key)?.type !== 'array')
      throw new Failure('unavailable', `The result has no array "${key}"`);
    return response;
  }

  private checkItem(key: string, item: Json): void {
    const name = shorten(item.get('name')?.string ?? '', 100);
    const flaw = flawOf(key, item);
    if (flaw) this.found('malformed-item', `${key}, ${JSON.stringify(name)}: ${flaw}`);
    if (key !== 'tools') return;
    const { mirrors, problem } = toolMirrors(item.get('inputSchema')?.value);
    // A legacy revision has no such annotation, so there it breaks no rule until a bridge is put in front.
    if (problem)
      this.found('invalid-mirror', `${name}: ${problem}`, MODERN, this.claimed === MODERN ? 'fault' : 'warning');
    for (const mirror of mirrors.filter(looksSecret)) {
      this.found('secret-mirror', `${name}: ${mirror.path.join('.')} is sent as Mcp-Param-${mirror.name}`);
    }
  }
}
