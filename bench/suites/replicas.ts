/** What a shared store costs: plain calls, calls that another replica owns, and polls of tasks. */
import { fixture, folder, type Listening, serve } from '../../test/support/processes.js';
import { redis } from '../../test/support/redis.js';
import { EXTENSION, TaskClient } from '../../test/tasks/support.js';
import { modernCall, modernHeaders, openSession, request, toolCall } from '../calls.js';
import { program, underLoad } from '../contenders.js';
import type { Load } from '../measure.js';
import type { Suite } from '../report.js';

const DECLARED = { 'io.modelcontextprotocol/clientCapabilities': { extensions: { [EXTENSION]: {} } } };

async function sessionCall(url: string): Promise<Load> {
  return { body: toolCall('legacy', 'echo'), headers: await openSession(url) };
}

/** Polls a task of the server at `url`. */
async function poll(url: string, finished: boolean): Promise<Load> {
  const client = new TaskClient(url);
  const taskId = await client.start('sleep');
  if (finished) await client.release().then(() => client.settled(taskId));
  const body = request('modern', 'tasks/get', `"taskId":"${taskId}"`, DECLARED);
  return { body, headers: modernHeaders('tasks/get', taskId), expect: finished ? '"completed"' : '"working"' };
}

export const suite: Suite = async (report) => {
  await using store = await redis();
  using files = folder();
  const shared = ['--store', store.url];
  const echo =
    (...options: string[]) =>
    (): Promise<Listening> =>
      serve([...options, '--', ...program('echo', 'legacy', 'stdio', '4')]);
  const slow =
    (...options: string[]) =>
    (): Promise<Listening> =>
      serve([...options, '--task-after', '100ms', '--drain', '1ms', '--', ...fixture('scripted', 'legacy')]);
  /** Loads one replica with what another owns. The CPU time is that of the one that forwards. */
  const forwarded = (start: () => Promise<Listening>, load: (url: string) => Promise<Load>) => async () => {
    await using owner = await start();
    return await underLoad(start, await load(owner.url))();
  };

  const plain = await report.compare(
    'replicas: small modern calls',
    {
      'a replica': underLoad(echo(...shared), modernCall()),
      'a single process': underLoad(echo(), modernCall()),
      'a single process, tasks declared': underLoad(echo(), modernCall('echo', undefined, DECLARED)),
    },
    3,
  );
  if (plain) {
    const share = (100 * plain['a replica'].rate) / plain['a single process'].rate;
    report.atLeast('replicas: small modern calls, of a single process', share, 90, '%');
  }
  await report.compare('replicas: small calls in a legacy session', {
    forwarded: forwarded(echo(...shared), sessionCall),
    'at the owner': underLoad(echo(...shared), sessionCall),
  });
  await report.compare('replicas: tasks/get', {
    'running, forwarded': forwarded(slow(...shared), (url) => poll(url, false)),
    'running, at the owner': underLoad(slow(...shared), (url) => poll(url, false)),
    'finished, from Redis': underLoad(slow(...shared), (url) => poll(url, true)),
    'finished, from a file': underLoad(slow('--store', files.path), (url) => poll(url, true)),
  });
};
