/** Calls from mixed clients and principals through one `serve`, while faults strike. POSIX only. */
import { once } from 'node:events';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import fc from 'fast-check';
import { FERRY, fixture, folder, type Listening, listening } from '../support/processes.js';
import { descendants, living } from '../support/system.js';
import { callTool } from '../support/wire.js';
import { CLIENTS, type Client } from './clients.js';
import { FAULTS } from './faults.js';
import { Ledger } from './ledger.js';

export interface Settings {
  /** Fixes each client's calls and the order of the faults. How they interleave is up to the machine. */
  readonly seed: number;
  readonly calls: number;
  /** One fault strikes for each this many calls. */
  readonly faultEvery: number;
  /** How many milliseconds children may outlive a kill -9. */
  readonly reapTime: number;
}

const GAUGES = ['memory', 'timers', 'handles', 'sockets', 'processes'] as const;
type Gauges = Record<(typeof GAUGES)[number], number>;

export interface Outcome {
  readonly problems: string[];
  readonly counts: Record<string, number>;
  readonly before: Gauges;
  readonly after: Gauges;
}

const PRINCIPALS = ['one', 'two', 'three'];
/** Has no child yet when a round ends. */
const NEWCOMER = 'newcomer';
const SERVERS = ['modern', 'legacy'];
const WORKERS = 12;
/** Compiled code and grown tables stay. */
const MEMORY_SLACK = 4e6;
/** What takes this long has hung. */
const HANG = 60_000;

/** An endless seeded series of numbers from 0 up to 1. */
function random(seed: number): () => number {
  let round = 0;
  let stock: number[] = [];
  return () => {
    if (stock.length === 0)
      stock = fc.sample(fc.noBias(fc.nat(999_999)), { seed: seed * 1000 + round++, numRuns: 1000 });
    return (stock.pop() as number) / 1e6;
  };
}

function bearer(principal: string): Record<string, string> {
  return { authorization: `Bearer token-of-principal-${principal}` };
}

async function bounded<T>(what: string, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const hung = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} hung`)), HANG);
  });
  return Promise.race([work, hung]).finally(() => clearTimeout(timer));
}

class Campaign {
  readonly ledger = new Ledger();
  private readonly origin: string;
  private readonly chance: () => number;
  private readonly striking = new Set<Promise<unknown>>();
  private left = 0;
  private struck = 0;

  constructor(
    private readonly ferry: Listening,
    private readonly settings: Settings,
    private readonly reload: () => void,
  ) {
    this.origin = new URL(ferry.url).origin;
    this.chance = random(settings.seed);
  }

  async run(calls: number): Promise<void> {
    this.left = calls;
    const workers = Array.from({ length: WORKERS }, (_, index) => this.work(index));
    await Promise.all(
      workers.map((worker) => worker.catch((error) => this.ledger.problem(`${error} ${error.cause ?? ''}`))),
    );
    await Promise.all(this.striking);
  }

  /** Waits for idle sessions and children to end, until the gauges are `good`, or as long as it is reasonable to. */
  async rest(good: (gauges: Gauges) => boolean): Promise<Gauges> {
    // The last reload may not have been noticed yet.
    await sleep(1000);
    // A child that has only been probed is kept for its first client, for longer than an idle one.
    for (const server of [...SERVERS, 'stubborn']) {
      await callTool(`${this.origin}/${server}/mcp`, 'pid', {}, { headers: bearer(NEWCOMER) });
    }
    for (const end = performance.now() + 2 * HANG; ; ) {
      await sleep(500);
      this.ferry.process.kill('SIGUSR2');
      await bounded('A gauge', once(this.ferry.process.stdout, 'data'));
      const gauges = JSON.parse(this.ferry.stdout.trim().split('\n').at(-1) as string);
      gauges.processes = descendants(this.ferry.process.pid).length;
      if (good(gauges) || performance.now() > end) return gauges;
    }
  }

  private async work(index: number): Promise<void> {
    const chance = random(this.settings.seed + 1 + index);
    const principal = PRINCIPALS[index % PRINCIPALS.length] as string;
    const connect = CLIENTS[index % CLIENTS.length] as (typeof CLIENTS)[number];
    while (this.left > 0 && this.ledger.problems.length === 0) {
      const server = SERVERS[Math.floor(chance() * SERVERS.length)];
      const merged = chance() < 0.25;
      const client = await bounded(
        'A handshake',
        connect(merged ? this.origin : `${this.origin}/${server}`, bearer(principal)),
      );
      this.ledger.count(client ? 'clients' : 'clients turned away');
      if (client) await this.use(client, merged ? `${server}__` : '', principal, chance);
      else await sleep(100);
    }
  }

  private async use(client: Client, prefix: string, principal: string, chance: () => number): Promise<void> {
    const { ledger } = this;
    const child = (await bounded('A call', client.call(0, `${prefix}pid`, {}))).at(-1)?.result?.content?.[0]?.text;
    if (child) ledger.served(child, principal);
    const calls = chance() * 1000;
    for (let id = 1; id < calls && this.left > 0; id++) {
      if (this.left-- % this.settings.faultEvery === 0) this.strike();
      const tag = ledger.newTag();
      const slow = chance() < 0.2;
      const args = slow
        ? { tag, ms: 4, steps: 2 }
        : { tag, text: tag, padding: chance() < 0.01 && 'é'.repeat(100_000) };
      const received = await bounded(tag, client.call(id, prefix + (slow ? 'sleep' : 'echo'), args));
      ledger.settle(id, tag, received);
      // As a real client would, so that an outage does not use up the calls.
      if (received.at(-1)?.error) await sleep(50);
    }
    await client.leave(chance() < 0.5);
  }

  private strike(): void {
    const { ledger, chance, reload } = this;
    const faults = Object.entries(FAULTS);
    const [name, fault] = faults[this.struck++ % faults.length] as (typeof faults)[number];
    const url = `${this.origin}/${SERVERS[Math.floor(chance() * SERVERS.length)]}/mcp`;
    const headers = bearer(PRINCIPALS[Math.floor(chance() * PRINCIPALS.length)] as string);
    ledger.count(name);
    const striking = bounded(
      name,
      fault({ url, headers, pid: this.ferry.process.pid, ledger, chance: chance(), reload }),
    )
      .catch((error) => ledger.problem(`${name}: ${error}`))
      .finally(() => this.striking.delete(striking));
    this.striking.add(striking);
  }
}

export async function soak(settings: Settings): Promise<Outcome> {
  using files = folder();
  const [config, tokens, journal] = ['config.json', 'tokens', 'journal'].map((name) => join(files.path, name)) as [
    string,
    string,
    string,
  ];
  let reloads = 0;
  /** Each time, one of the two servers changes. */
  const writeConfig = (): void => {
    const entry = (flags: string[], generation: number): object => {
      const [command, ...args] = fixture('scripted', ...flags, '--journal', journal);
      return { command, args, env: { GENERATION: `${Math.floor(generation / 2)}` } };
    };
    const mcpServers = {
      modern: entry(['modern'], reloads),
      legacy: entry(['legacy'], ++reloads),
      stubborn: entry(['modern', '--stubborn'], 0),
    };
    writeFileSync(`${config}.new`, JSON.stringify({ mcpServers }));
    renameSync(`${config}.new`, config);
  };
  writeConfig();
  writeFileSync(tokens, [...PRINCIPALS, NEWCOMER].map((name) => `${name} token-of-principal-${name}\n`).join(''));
  const [node, main] = FERRY as [string, string];
  const gauge = pathToFileURL(resolve('build/test/soak/gauge.js')).href;
  const options = [
    '--port',
    '0',
    '--config',
    config,
    '--tokens-file',
    tokens,
    '--session-idle',
    '2s',
    '--child-idle',
    '2s',
  ];
  await using ferry = await listening([node, '--expose-gc', '--import', gauge, main, 'serve', ...options]);
  const campaign = new Campaign(ferry, settings, writeConfig);
  const { ledger } = campaign;

  // The first round loads and compiles every path.
  const idle = ({ processes, sockets }: Gauges): boolean => processes === 0 && sockets === 0;
  await campaign.run(Math.min(settings.calls / 2, 5000));
  const before = await campaign.rest(idle);
  if (!idle(before)) ledger.problem('It never came to rest');
  await campaign.run(settings.calls);
  const grown = (now: Gauges): string[] =>
    GAUGES.filter((name) => now[name] > before[name] + (name === 'memory' ? MEMORY_SLACK : 0));
  const after = await campaign.rest((gauges) => grown(gauges).length === 0);
  for (const name of grown(after)) ledger.problem(`${name}: ${before[name]} at first, ${after[name]} at the end`);
  ledger.reconcile(readFileSync(journal, 'utf8').trim().split('\n'));
  if ((ledger.counts.answered ?? 0) < settings.calls) ledger.problem('Too few calls succeeded to show anything');
  for (const line of ferry.stderr.match(/^(?!\{).+|^.*"level":"error".*/gm) ?? []) ledger.problem(`It logged ${line}`);

  await callTool(`${new URL(ferry.url).origin}/stubborn/mcp`, 'pid', {}, { headers: bearer('one') });
  const family = descendants(ferry.process.pid);
  ferry.process.kill('SIGKILL');
  const end = performance.now() + settings.reapTime;
  while (living(family).length > 0 && performance.now() < end) await sleep(100);
  if (living(family).length > 0) ledger.problem('A child outlived kill -9');
  return { problems: ledger.problems, counts: ledger.counts, before, after };
}
