import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FERRY, fixture, folder, Running, reference, run, serve } from '../support/processes.js';
import { callTool } from '../support/wire.js';

const SCRIPTED = ['--', ...fixture('scripted', 'legacy')];
const ASKING = ['--', ...fixture('asking')];

test('arguments come inline, from a file with a BOM, or from stdin, and keep their numbers', async () => {
  using files = folder();
  const file = join(files.path, 'args.json');
  const args = '{"n":9007199254740993,"s":"é世"}';
  writeFileSync(file, `\ufeff${args}\r\n`);
  for (const given of [args, `@${file}`, '-']) {
    const { status, stdout } = await run(['call', '--tool', 'line', '--args', given, ...SCRIPTED], {}, args);
    expect({ status, stdout }).toEqual({ status: 0, stdout: expect.stringContaining(`"arguments":${args}`) });
  }
});

test.for([
  [['--args', '{}'], '--tool'],
  [['--tool', 'echo', '--args', '{a:1}'], 'Invalid JSON'],
  [['--tool', 'echo', '--args', '[]'], 'one JSON object'],
] as const)('%j is wrong usage', async ([flags, message]) => {
  expect(await run(['call', ...flags, ...SCRIPTED])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(message),
  });
});

test("a tool's error is printed, and exits 1", async () => {
  expect(await run(['call', '--tool', 'fail', ...ASKING])).toMatchObject({ status: 1, stdout: 'It went wrong\n' });
});

test('what is not text is named, and --json has its data', async () => {
  expect((await run(['call', '--tool', 'picture', ...ASKING])).stdout).toBe('[image image/png 3 bytes]\n');
  const { stdout } = await run(['call', '--tool', 'picture', '--json', ...ASKING]);
  expect(JSON.parse(stdout).content).toEqual([{ type: 'image', data: 'AAAA', mimeType: 'image/png' }]);
});

test('an unknown tool lists the near matches, or else the tools', async () => {
  const near = await run(['call', '--tool', 'readGraf', '--', ...reference('memory')]);
  expect(near).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('Near matches: read_graph\n') });
  expect((await run(['call', '--tool', 'zzzzzz', ...ASKING])).stderr).toContain('It has: form, fail, picture');
});

test('a form is asked field by field, until each answer fits', async () => {
  const answers = ['y', '', 'nobody', 'a@b.test', '1.5', '17', '40', '', '3', 'large', '1,2,3', 'wed, 1', '', ''];
  const { stdout, stderr } = await run(['call', '--tool', 'form', ...ASKING], {}, answers.join('\r\n'));
  const content = { mail: 'a@b.test', age: 40, news: true, size: 'l', days: ['Wed', 'Mon'] };
  expect(JSON.parse(stdout)).toEqual({ action: 'accept', content });
  expect(stderr).toContain('Who are you?\\u001b[2J');
  expect(stderr).toContain('Give at least 18.');
});

test.for([
  ['n\n', 'decline'],
  ['', 'cancel'],
])('the input %j answers a form with %s', async ([input, action]) => {
  expect(JSON.parse((await run(['call', '--tool', 'form', ...ASKING], {}, input)).stdout)).toEqual({ action });
});

test("a legacy server's form is asked too", async () => {
  const { stdout } = await run(
    ['call', '--tool', 'trigger-elicitation-request', '--', ...reference('everything')],
    {},
    'n\n',
  );
  expect(stdout).toContain('declined');
});

test('progress goes to stderr, and Ctrl-C cancels the call at the server', async () => {
  await using ferry = await serve(['--', ...fixture('scripted', 'modern')]);
  await using call = new Running([
    ...FERRY,
    'call',
    '--tool',
    'sleep',
    '--args',
    '{"steps":1,"tag":"mine"}',
    ferry.url,
  ]);
  await call.printed(/\[1\] mine/);
  call.process.kill('SIGINT');
  expect(await call.exited).toBe(1);
  expect(call.stdout).toBe('');
  await expect
    .poll(async () => (await callTool(ferry.url, 'state')).result?.content?.[0]?.text)
    .toContain('"cancelled":["mine"]');
});

test('a server that dies during the call is named as the cause', async () => {
  const { status, stderr } = await run(['call', '--tool', 'crash', ...SCRIPTED]);
  expect({ status, stderr }).toEqual({
    status: 1,
    stderr: expect.stringContaining('mcp-ferry: The server exited with status 3'),
  });
});

test('a task is followed to its result, and Ctrl-C cancels one', async () => {
  await using ferry = await serve(['--task-after', '50ms', ...SCRIPTED]);
  const start = (tag: string): Running =>
    new Running([...FERRY, 'call', '--trace', '--tool', 'sleep', '--args', JSON.stringify({ tag }), ferry.url]);
  // A client with the same capabilities reaches the same legacy child.
  const other = async (tool: string): Promise<string> => (await run(['call', '--tool', tool, ferry.url])).stdout;
  await using dropped = start('dropped');
  await dropped.printed(/tools\/call sleep task/);
  // A call can become a task while its child is still starting, and is then cancelled unsent.
  await expect.poll(() => other('state')).toContain('"running":1');
  dropped.process.kill('SIGINT');
  expect(await dropped.exited).toBe(1);
  await using kept = start('kept');
  await kept.printed(/tools\/call sleep task/);
  await expect.poll(() => other('state')).toMatch(/"running":1,"cancelled":\["dropped"\]/);
  await other('release');
  expect([await kept.exited, kept.stdout]).toEqual([0, 'kept\n']);
});

test('a legacy tool that requires a task is run as one', async () => {
  const flags = ['--tool', 'simulate-research-query', '--args', '{"topic":"ferries"}'];
  const called = await run(['call', ...flags, '--', ...reference('everything')]);
  expect(called).toMatchObject({ status: 0, stdout: expect.stringContaining('Research Report: ferries') });
});
