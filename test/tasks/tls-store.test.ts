import { expect, test } from 'vitest';
import { certificate } from '../auth/support.js';
import { freePort } from '../support/nginx.js';
import { fixture, folder, type Listening, serve } from '../support/processes.js';
import { redis } from '../support/redis.js';
import { TaskClient } from './support.js';

test.each(['rediss', 'valkeys'])('%s:// keeps tasks over TLS, and only in a store that is trusted', async (scheme) => {
  using files = folder();
  const { certFile, keyFile } = certificate(files.path);
  const port = `${await freePort()}`;
  const tls = ['--tls-port', port, '--tls-cert-file', certFile, '--tls-key-file', keyFile, '--tls-auth-clients', 'no'];
  await using _store = await redis(...tls);
  const flags = ['--task-after', '50ms', '--store', `${scheme}://127.0.0.1:${port}`];
  const start = (ca?: string): Promise<Listening> =>
    serve([...flags, '--', ...fixture('scripted', 'legacy')], { NODE_EXTRA_CA_CERTS: ca });
  await using owner = await start(certFile);
  await using other = await start(certFile);
  const taskId = await new TaskClient(owner.url).start('sleep', { tag: 'kept' });
  expect(await new TaskClient(other.url).get(taskId)).toMatchObject({ status: 'working' });
  await new TaskClient(other.url).send('tasks/cancel', { taskId });
  await using wary = await start();
  expect(wary.stderr).toMatch(/The store is unavailable: self.signed certificate/);
});
