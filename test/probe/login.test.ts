import { expect, test } from 'vitest';
import { Issuer } from '../auth/issuer.js';
import { protectedBy, User } from '../auth/support.js';
import { run } from '../support/processes.js';
import { MODERN } from '../support/wire.js';

test('probe shows the login that our own serve wants, starts none, and uses a stored one', async () => {
  await using issuer = await Issuer.start();
  await using ferry = await protectedBy(issuer.url, ['--require-scope', 'use']);
  using user = new User();
  const report = async (): Promise<unknown> => JSON.parse((await run(['probe', '--json', ferry.url], user.env)).stdout);
  const sound = { authorization: { kind: 'oauth', issuers: [issuer.url], scopes: ['use'] }, findings: [] };
  expect(await report()).toMatchObject({ ...sound, versions: [] });
  await user.logIn(ferry.url);
  expect(await report()).toMatchObject({ ...sound, versions: expect.arrayContaining([MODERN, '2024-11-05']) });
});
