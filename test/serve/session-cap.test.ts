import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fixture, folder, serve } from '../support/processes.js';
import { initialize, rpc, WireSession } from '../support/session.js';

test("a caller who reconnects in a loop ends its own sessions, and not another's", async () => {
  using files = folder();
  const tokens = join(files.path, 'tokens');
  writeFileSync(tokens, 'quiet quiet-token\nrestless restless-token\n');
  await using ferry = await serve([
    '--tokens-file',
    tokens,
    '--max-sessions',
    '2',
    '--',
    ...fixture('scripted', 'legacy'),
  ]);
  const open = async (token: string): Promise<WireSession> => {
    const authorization = `Bearer ${token}`;
    const opened = await new WireSession(ferry.url, { authorization }).post(initialize('2025-11-25'));
    await opened.text();
    return new WireSession(ferry.url, { authorization, 'mcp-session-id': `${opened.headers.get('mcp-session-id')}` });
  };
  const sessions = [await open('quiet-token')];
  for (let round = 0; round < 3; round++) sessions.push(await open('restless-token'));
  const pings = await Promise.all(sessions.map((session) => session.post(rpc(1, 'ping'))));
  expect(pings.map(({ status }) => status)).toEqual([200, 404, 404, 200]);
});
