/** `npm run bench -- [suite] [work]`: both are regular expressions. Progress goes to stderr, the tables to stdout. */
import { readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { Report, type Suite } from './report.js';

const [suites = '', work = ''] = process.argv.slice(2);
const report = new Report(new RegExp(work, 'i'));
const folder = new URL('suites/', import.meta.url);

for (const file of readdirSync(folder).filter((name) => new RegExp(suites).test(name))) {
  const { suite }: { suite: Suite } = await import(new URL(file, folder).href);
  await suite(report);
}
console.log(`${cpus().length} cores of ${cpus()[0]?.model}, Node.js ${process.versions.node}\n\n${report}`);
process.exitCode = report.failed ? 1 : 0;
