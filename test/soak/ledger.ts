import type { RpcMessage } from '../support/wire.js';

const MAX_SHOWN = 20;

/** What became of each call, to be held against what the children say that they ran. */
export class Ledger {
  readonly problems: string[] = [];
  readonly counts: Record<string, number> = {};
  private readonly succeeded = new Set<string>();
  private readonly refused = new Set<string>();
  private readonly users = new Map<string, string>();
  private tags = 0;

  count(what: string): void {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  problem(text: string): void {
    if (this.problems.length < MAX_SHOWN) this.problems.push(text);
  }

  newTag(): string {
    return `call-${++this.tags}`;
  }

  /** Checks all that came back for the call of that id and tag. */
  settle(id: number, tag: string, received: RpcMessage[]): void {
    const responses = received.filter(({ method }) => method === undefined);
    const [response] = responses;
    if (responses.length !== 1 || response?.id !== id) this.problem(`${tag} got ${JSON.stringify(responses)}`);
    for (const { method, params } of received) {
      if (method === 'notifications/progress' && params?.message !== tag)
        this.problem(`${tag} got ${params?.message}'s progress`);
    }
    const { result, error } = response ?? {};
    this.count(result ? 'answered' : `failed: ${error?.data?.reason ?? error?.message}`);
    if (result && result.content?.[0]?.text !== tag) this.problem(`${tag} got ${JSON.stringify(result)}`);
    if (error?.data?.reason === 'internal') this.problem(`${tag} met an internal error`);
    if (result) this.succeeded.add(tag);
    else if (error?.data?.mayHaveRun === false) this.notRun(tag);
  }

  notRun(tag: string): void {
    this.refused.add(tag);
  }

  /** `child` served `principal`, and so must serve no other. */
  served(child: string, principal: string): void {
    if ((this.users.get(child) ?? principal) !== principal) this.problem(`Child ${child} served two principals`);
    this.users.set(child, principal);
  }

  reconcile(journal: string[]): void {
    const ran = new Set<string>();
    for (const tag of journal) {
      if (ran.has(tag)) this.problem(`${tag} ran twice`);
      if (this.refused.has(tag)) this.problem(`${tag} ran, though it was refused or never sent whole`);
      ran.add(tag);
    }
    for (const tag of this.succeeded) if (!ran.has(tag)) this.problem(`${tag} was answered, yet never ran`);
  }
}
