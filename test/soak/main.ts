/** `npm run soak -- [--calls N] [--seed N]` */
import { parseArgs } from 'node:util';
import { soak } from './campaign.js';

const { values } = parseArgs({
  options: { calls: { type: 'string', default: '100000' }, seed: { type: 'string', default: '1' } },
});
const settings = { calls: Number(values.calls), seed: Number(values.seed), faultEvery: 200, reapTime: 5000 };
const { problems, counts, before, after } = await soak(settings);
console.table(counts);
console.table({ before, after });
console.log(
  problems.length === 0 ? `No problem in ${settings.calls} calls, seed ${settings.seed}` : problems.join('\n'),
);
process.exit(problems.length === 0 ? 0 : 1);
