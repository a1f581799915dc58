/** What verifying JWTs costs `serve`, and what a stored token costs the start of `connect`. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Issuer } from '../../test/auth/issuer.js';
import { protectedBy, User } from '../../test/auth/support.js';
import { type Env, FERRY, serve } from '../../test/support/processes.js';
import { modernCall } from '../calls.js';
import { program, underLoad } from '../contenders.js';
import type { Load } from '../measure.js';
import type { Report, Suite } from '../report.js';
import { StdioClient } from '../stdio-client.js';

const TOKENS = 1000;
const STARTS = 25;
const SHARED = ['--isolate', 'shared'];
const CHILD = program('echo', 'modern');

async function rate(report: Report, issuer: Issuer): Promise<void> {
  using user = new User();
  const file = join(user.path, 'tokens');
  process.env.BENCH_TOKENS = file;
  const withTokens = async (aud: string): Promise<Load> => {
    const claims = Array.from({ length: TOKENS }, (_, index) => ({ aud, sub: `user-${index}`, scope: 'mcp' }));
    writeFileSync(file, (await Promise.all(claims.map((one) => issuer.sign(one)))).join('\n'));
    return { ...modernCall(), script: 'bench/tokens.lua' };
  };
  const work = 'auth: small calls, 1,000 RS256 tokens';
  const figures = await report.compare(
    work,
    {
      'mcp-ferry': underLoad(
        () => protectedBy(issuer.url, [...SHARED, '--require-scope', 'mcp'], {}, CHILD),
        withTokens,
      ),
      unauthenticated: underLoad(() => serve([...SHARED, '--', ...CHILD]), modernCall()),
    },
    3,
  );
  const share = figures && (100 * figures['mcp-ferry'].rate) / figures.unauthenticated.rate;
  if (share) report.atLeast(`${work}, of the unauthenticated rate`, share, 80, '%');
}

/** Until the first `tools/list` is answered, in turns, so that both meet the same machine. */
async function startUp(report: Report, issuer: Issuer): Promise<void> {
  using user = new User();
  await using guarded = await protectedBy(issuer.url, SHARED, {}, CHILD);
  await using open = await serve([...SHARED, '--', ...CHILD]);
  await user.logIn(guarded.url);
  const time = async (args: readonly string[], env?: Env): Promise<number> => {
    const start = performance.now();
    await using client = new StdioClient([...FERRY, 'connect', ...args], env);
    await client.open('legacy');
    return performance.now() - start;
  };
  const ratios: number[] = [];
  for (let turn = 0; turn < STARTS; turn++) {
    ratios.push((await time([guarded.url], user.env)) / (await time(['--no-oauth', open.url])));
  }
  const median = ratios.sort((a, b) => a - b)[STARTS >> 1] as number;
  report.atMost("auth: a stored token's addition to connect's start", 100 * (median - 1), 10, '%');
}

export const suite: Suite = async (report) => {
  await using issuer = await Issuer.start();
  await rate(report, issuer);
  if (report.wants('auth: a stored token')) await startUp(report, issuer);
};
