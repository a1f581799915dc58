/** What goes wrong during the campaign. Each fault ends by itself, and touches only the campaign's own processes. */
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { begin, callBody, callHeaders, raw } from '../support/raw.js';
import { descendants } from '../support/system.js';
import { callTool, post } from '../support/wire.js';
import type { Ledger } from './ledger.js';

export interface Scene {
  readonly url: string;
  readonly headers: Record<string, string>;
  /** Of `serve`. */
  readonly pid: number | undefined;
  readonly ledger: Ledger;
  /** A seeded number from 0 up to 1. */
  readonly chance: number;
  reload(): void;
}

function signal(pid: number | undefined, name: NodeJS.Signals): void {
  try {
    if (pid !== undefined) process.kill(pid, name);
  } catch {
    // It has just ended by itself.
  }
}

function victim({ pid, chance }: Scene): number | undefined {
  const children = descendants(pid);
  return children[Math.floor(chance * children.length)];
}

export const FAULTS: Record<string, (scene: Scene) => Promise<unknown>> = {
  'child killed': async (scene) => signal(victim(scene), 'SIGKILL'),

  async 'child frozen'(scene) {
    const frozen = victim(scene);
    signal(frozen, 'SIGSTOP');
    await sleep(scene.chance * 500);
    if (descendants(scene.pid).includes(frozen as number)) signal(frozen, 'SIGCONT');
  },

  async 'upload cut'({ url, headers, ledger, chance }) {
    const tag = ledger.newTag();
    const body = callBody('echo', JSON.stringify({ tag, text: 'x'.repeat(200_000) }));
    const sent = begin(url, { ...callHeaders('echo'), ...headers, 'content-length': body.length });
    ledger.notRun(tag);
    await new Promise((resolve) => sent.write(body.slice(0, 1 + chance * (body.length - 2)), resolve));
    sent.destroy();
  },

  async 'response cut'({ url, headers, ledger }) {
    const args = JSON.stringify({ tag: ledger.newTag(), steps: 1 });
    const sent = begin(url, { ...callHeaders('sleep'), ...headers });
    await once(sent.end(callBody('sleep', args, '1', { progressToken: 1 })), 'response');
    sent.destroy();
  },

  async 'reader stalled'({ url, headers }) {
    const sent = begin(url, { ...callHeaders('flood'), ...headers });
    await once(sent.end(callBody('flood', '{"count":1000,"size":10000}', '1', { progressToken: 1 })), 'response');
    await sleep(500);
    sent.destroy();
  },

  async 'listener cut'({ url, headers, chance }) {
    const notifications = { toolsListChanged: true, resourceSubscriptions: [`file:///${chance}`] };
    const response = await post(url, 'subscriptions/listen', { notifications }, { headers });
    await callTool(url, 'change', { what: 'tools' }, { headers });
    await response.body?.cancel();
  },

  'garbage printed': ({ url, headers }) =>
    callTool(
      url,
      'print',
      { pieces: ['\xff\0{"id":', '"jsonrpc"\n[1,2]\n{"level":1,"id":$ID}\n', 'state {a: 1} '] },
      { headers },
    ),

  async 'garbage sent'({ url, headers, ledger, chance }) {
    const body = callBody('echo');
    const { status } = await raw(url, { ...callHeaders('echo'), ...headers }, body.slice(0, chance * body.length));
    if (status !== 400) ledger.problem(`A cut body got status ${status}`);
  },

  'config reloaded': async (scene) => scene.reload(),
};
