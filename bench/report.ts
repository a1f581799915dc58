import type { Figures } from './measure.js';

export type Contenders<Name extends string> = Record<Name, () => Promise<Figures>>;

/** A file in suites/ exports one, as `suite`. */
export type Suite = (report: Report) => Promise<void>;

export function round(value: number | undefined): string {
  return value === undefined ? '' : Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 3 });
}

/** Collects the figures, and prints them as Markdown. */
export class Report {
  failed = false;
  private readonly rows: string[] = [];
  private readonly targets: string[] = [];

  constructor(private readonly only: RegExp) {}

  /** Whether the command line selects this work. */
  wants(work: string): boolean {
    return this.only.test(work);
  }

  /**
   * Times the contenders one after another; the first is ours. A peer that fails is shown as such, with a rate of NaN.
   * Where they are close, ask for several `rounds`, of which each one's median counts. Gives undefined if the work is
   * not selected.
   */
  async compare<Name extends string>(
    work: string,
    contenders: Contenders<Name>,
    rounds = 1,
  ): Promise<Record<Name, Figures> | undefined> {
    if (!this.wants(work)) return undefined;
    const runs = new Map((Object.keys(contenders) as Name[]).map((name) => [name, [] as Figures[]]));
    const [ours] = runs.keys();
    for (let turn = 0; turn < rounds; turn++) {
      for (const [name, earlier] of runs) {
        const figures = await contenders[name]().catch((error: Error): Figures => {
          console.error(`${work}: ${name} failed: ${error.message.slice(0, 400)}`);
          this.failed ||= name === ours;
          return { rate: Number.NaN, median: Number.NaN, p99: Number.NaN };
        });
        earlier.push(figures);
      }
    }
    const all = {} as Record<Name, Figures>;
    for (const [name, figures] of runs) {
      all[name] = figures.sort((a, b) => a.rate - b.rate)[rounds >> 1] as Figures;
      const { rate, median, p99, peak, cpu } = all[name];
      const ratio = name === ours ? '' : `${round(all[ours as Name].rate / rate)}x`;
      const cells = Number.isNaN(rate)
        ? ['fails', '', '', '', '', '']
        : [...[rate, median, p99, peak, cpu].map(round), ratio];
      this.add(this.rows, [name === ours ? work : '', name, ...cells]);
    }
    return all;
  }

  atLeast(what: string, value: number, target: number, unit = 'x'): void {
    this.judge(what, value, `at least ${target}${unit}`, unit, value >= target);
  }

  atMost(what: string, value: number, target: number, unit = 'x'): void {
    this.judge(what, value, `at most ${target}${unit}`, unit, value <= target);
  }

  /** A figure with no target. */
  note(what: string, value: number, unit: string): void {
    this.add(this.targets, [what, `${round(value)}${unit}`, '', '']);
  }

  toString(): string {
    return [
      '| Work | Through | Calls/s | Median ms | p99 ms | Peak MB | CPU µs/call | Ours over it |',
      '|---|---|--:|--:|--:|--:|--:|--:|',
      ...this.rows,
      '',
      '| Figure | Measured | Target | Met |',
      '|---|--:|---|---|',
      ...this.targets,
    ].join('\n');
  }

  private judge(what: string, value: number, target: string, unit: string, met: boolean): void {
    this.add(this.targets, [what, `${round(value)}${unit}`, target, met ? 'yes' : '**no**']);
  }

  private add(table: string[], cells: readonly string[]): void {
    table.push(`| ${cells.join(' | ')} |`);
    console.error(table.at(-1));
  }
}
