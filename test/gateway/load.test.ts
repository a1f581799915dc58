// biome-ignore-all lint/suspicious/noTemplateCurlyInString: config files hold variables in this form
import { homedir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { type LoadOptions, loadConfig } from '../../src/config/load.js';
import { files } from './support.js';

const scratch = files();
afterAll(() => scratch[Symbol.dispose]());

/** Each entry's target, or its error less the folder. */
function read(content: unknown, options: LoadOptions = {}, name = 'mcp.json'): Record<string, unknown> {
  const { entries } = loadConfig(scratch.write(name, content), { env: {}, ...options });
  return Object.fromEntries(entries.map((entry) => [entry.name, 'error' in entry ? entry.brief : entry.target]));
}

describe("hosts' files", () => {
  const desktop = `{
  "theme": "dark",
  "mcpServers": {
    "Café Notes": { "command": "notes", "args": ["\${DIR}/a b", 1.10], "env": { "LEVEL": "\${LEVEL:-low}" }, "alwaysAllow": [] },
    "off": { "command": "\${UNSET}", "disabled": true },
    "remote": { "serverUrl": "https://example.com/mcp", "headers": { "X-Key": "\${env:KEY}" } }
  }
}`;
  const env = { DIR: '/data', KEY: '$& ${DIR}' };
  const expected = {
    Cafe_Notes: { kind: 'command', command: 'notes', args: ['/data/a b', '1.10'], env: { LEVEL: 'low' }, options: {} },
    remote: { kind: 'url', url: 'https://example.com/mcp', headers: { 'X-Key': '$& ${DIR}' }, options: {} },
  };

  test.each([
    ['as it is', desktop],
    ['with a BOM and CRLF', `\ufeff${desktop.replaceAll('\n', '\r\n')}`],
    ['with tabs and comments', `// mine\n${desktop.replaceAll('  ', '\t')} /* end */\n\n`],
    ['with decomposed accents', desktop.normalize('NFD')],
  ])('mcpServers, %s', (_name, text) => {
    expect(read(text, { env })).toEqual(expected);
  });

  test('YAML gives the same', () => {
    const yaml = `\ufeffbase: &base {command: notes}
mcpServers:
  Café Notes:
    <<: *base
    args: ["\${DIR}/a b", 1.10]
    env: {LEVEL: "\${LEVEL:-low}"}
  remote:
    url: https://example.com/mcp
    env:
    args:
    headers:
      X-Key: \${env:KEY}
`;
    expect(read(yaml.replaceAll('\n', '\r\n'), { env }, 'mcp.YML')).toEqual(expected);
  });

  test("VS Code's servers, inputs, envFile and workspace", () => {
    scratch.write('.env', '\ufeffFROM_FILE="a b"\r\n# note\r\nBOTH=file\r\n');
    const text = `{
      "inputs": [{ "id": "api-key", "password": true }, { "id": "path", "default": "ada" },],
      "servers": {
        "local": { "type": "stdio", "command": "run", "args": ["\${userHome}", "\${input:path}", "$\${literal}"],
          "env": { "KEY": "\${input:api-key}", "BOTH": "own", "NONE": null }, "envFile": "\${workspaceFolder}/.env", },
        "socket": { "type": "http", "url": "unix:///run/a.sock#/mcp" },
      },
    }`;
    expect(read(text, { env: { MCP_FERRY_INPUT_API_KEY: 'k', PATH: '/bin' } }, '.vscode/mcp.json')).toEqual({
      local: {
        kind: 'command',
        command: 'run',
        args: [homedir(), 'ada', '${literal}'],
        env: { FROM_FILE: 'a b', BOTH: 'own', KEY: 'k' },
        cwd: scratch.path,
        options: {},
      },
      socket: { kind: 'url', url: 'unix:///run/a.sock#/mcp', headers: {}, options: {} },
    });
    const { missing } = loadConfig(join(scratch.path, '.vscode/mcp.json'), { env: {} });
    expect(missing).toEqual([{ id: 'api-key', password: true }]);
  });
});

describe('an envFile', () => {
  const env = (text: string): unknown => {
    scratch.write('vars', text);
    return read({ servers: { a: { command: 'a', envFile: 'vars' } } }).a;
  };

  test.each(['\n', '\r\n'])('is read as people write it, with %j', (end) => {
    const lines = [
      ...['export A=1', '  B = two words ', '   ', '# OFF=1', '  # ALSO_OFF=1', '\tC=a#b # note', 'D= # none', 'E=#1'],
      ...['F="x # \\"y\\"\\n" # note', "G='one", "H=two'", 'I=C:\\new', 'J=last='],
    ];
    expect((env(lines.join(end)) as { env: object }).env).toEqual({
      ...{ A: '1', B: 'two words', C: 'a#b', D: '', E: '#1', F: 'x # "y"\n' },
      ...{ G: 'one\nH=two', I: 'C:\\new', J: 'last=' },
    });
  });

  test.each(['hunter2', 'B: hunter2', 'B= "hunter2', 'B="a"hunter2', 'B=hunter2\0'])('names the line of %j', (line) => {
    expect(env(`A=1\n${line}\nC=3`)).toMatch(/servers\.a\.envFile: line 2 of the file is not NAME=value$/);
  });
});

test('a default may hold a variable', () => {
  const file = { servers: { a: { command: 'a', args: ['${SET:-${UNSET}/x}', '${UNSET:-${SET}/x}'] } } };
  expect(read(file, { env: { SET: 'v' } }).a).toMatchObject({ args: ['v', 'v/x'] });
});

test('an entry that runs a gateway on the same file is left out', () => {
  const ferry = (...args: string[]): object => ({ command: 'npx', args: ['mcp-ferry', 'connect', ...args] });
  const servers = {
    spaced: ferry('--config', join(scratch.path, 'mcp.json')),
    joined: ferry('--config=./mcp.json'),
    variable: { ...ferry(), env: { MCP_FERRY_CONFIG: 'mcp.json' } },
    other: ferry('--config', 'other.json'),
  };
  expect(Object.keys(read({ servers }))).toEqual(['other']);
});

test('a restriction that is ignored gets a warning', () => {
  const mcpServers = { a: { command: 'a', disabledTools: ['drop'], excludeTools: [] } };
  const { warnings } = loadConfig(scratch.write('mcp.json', { mcpServers, policy: { default: 'deny' } }));
  expect(warnings).toEqual([
    expect.stringContaining(': policy: is ignored'),
    expect.stringContaining('mcpServers.a.disabledTools: is ignored; use "policy" under "ferry"'),
  ]);
});

describe("a registry's server.json", () => {
  const remotes = [
    {
      url: 'https://{zone}.example.com/mcp',
      variables: { zone: { default: 'eu' } },
      headers: [
        { name: 'X-Trace' },
        { name: 'Authorization', value: 'Bearer {pat}', isRequired: true, variables: { pat: {} } },
      ],
    },
  ];
  const packaged = (more: object, env = {}): unknown =>
    read(
      { name: 'org.example/wiki', remotes, packages: [{ registryType: 'mcpb' }, { version: '1.2', ...more }] },
      { prefer: 'package', env },
    ).wiki;

  test('its remote', () => {
    const file = { name: 'org.example/wiki', remotes };
    expect(read(file, { env: { MCP_FERRY_INPUT_PAT: 's', X_TRACE: 'not for them' } }).wiki).toEqual({
      kind: 'url',
      url: 'https://eu.example.com/mcp',
      headers: { Authorization: 'Bearer s' },
      options: {},
    });
    expect(read(file).wiki).toMatch(/remotes\.0\.headers\.1: .*set MCP_FERRY_INPUT_PAT/);
  });

  test('its packages', () => {
    const packageArguments = [
      { type: 'named', name: '--depth', default: '2' },
      { type: 'named', name: '--unset' },
      { type: 'positional', valueHint: 'root_dir', isRequired: true },
    ];
    expect(
      packaged({ registryType: 'npm', identifier: '@x/wiki', packageArguments }, { ROOT_DIR: '/w' }),
    ).toMatchObject({
      command: 'npx',
      args: ['-y', '@x/wiki@1.2', '--depth', '2', '/w'],
    });
    expect(packaged({ registryType: 'pypi', identifier: 'wiki' })).toMatchObject({
      command: 'uvx',
      args: ['wiki@1.2'],
    });
    const environmentVariables = [{ name: 'TOKEN', isRequired: true }];
    expect(
      packaged({ registryType: 'oci', identifier: 'example.com/wiki:3', environmentVariables }, { TOKEN: 's' }),
    ).toMatchObject({
      command: 'docker',
      args: ['run', '-i', '--rm', '-e', 'TOKEN', 'example.com/wiki:3'],
      env: { TOKEN: 's' },
    });
  });
});

describe('faults', () => {
  test.each([
    ['"command": "a", "args": ["${NOPE}"]', 'args.0: The variable NOPE is not set'],
    ['"url": "http://a", "headers": {"A": "${env:NOPE}"}', 'headers.A: The variable NOPE is not set'],
    ['"command": "${constructor}"', 'command: The variable constructor is not set'],
    ['"command": "a", "args": "hunter2"', 'args: expected Array'],
    ['"command": "a", "env": ["A=hunter2"]', 'env: expected Object'],
    ['"Command": "a"', 'Command: must be spelt "command"'],
    ['"command": "a", "useSandbox": true', 'useSandbox: cannot be honoured; ask with "sandbox"'],
    ['"command": "a", "sandbox": {"reads": []}', 'sandbox.reads: unknown key'],
    ['"url": "http://a", "sandboxEnabled": true', 'sandbox: only a command can be put in a sandbox, not a URL'],
    [
      '"command": "a", "sandbox": {"network": {"allowedDomains": ["a.test"]}}',
      'sandbox.network.allowedDomains: a sandbox cannot',
    ],
    ['"route": {"param": "R", "default": "x", "to": {"eu": {"url": "http://a"}}}', 'route.default: must be one of eu'],
  ])('%s breaks only its own entry', (members, what) => {
    const { good, bad } = read(`{"mcpServers": {\n"good": {"command": "a"},\n"bad": {${members}}\n}}`);
    expect(good).toMatchObject({ command: 'a' });
    expect(bad).toContain(`mcp.json:3: mcpServers.bad.${what}`);
    expect(bad).not.toContain('hunter2');
  });

  test.each([
    ['{"mcpServers": {},\n"ferry": {\n"polcy": {}}}', 'mcp.json:3: ferry.polcy: unknown key'],
    ['{"mcpServers": {},\n"Ferry": {}}', 'mcp.json:2: Ferry: must be spelt "ferry"'],
    [
      '{"mcpServers": {},\n"ferry": {"patience": "5"}}',
      'mcp.json:2: ferry.patience: A duration must be above zero and carry a unit',
    ],
    ['{"mcpServers": {"é x": {},\n"e_x": {}}}', 'mcp.json:2: mcpServers.e_x: collides with "é x"'],
    ['{"mcpServers": {"a": {},\n"a": {}}}', 'mcp.json:2: mcpServers.a: is given twice'],
    ['{"mcpServers": {\n"a": {} "b": {}}}', 'mcp.json:2: not valid JSON: comma expected'],
    ['{"servers": {"a": {"command": "a"}},\n"sandbox": {}}', 'mcp.json:2: sandbox: applies to no server'],
    ['{"mcp": {"servers": {},\n"ferry": {}}}', 'mcp.json:2: mcp.ferry: belongs at the top'],
    ['{"other": 1}', 'expected "mcpServers" or "servers"'],
    ['// nothing', 'not valid JSON'],
    [' \n', 'the file is empty'],
    [Buffer.from('\ufeff{}', 'utf16le'), 'it is not UTF-8 text'],
  ])('%s is refused whole', (text, what) => {
    expect(() => read(text)).toThrow(what);
  });

  test('a fault in YAML has its line too', () => {
    expect(read('mcpServers:\n  a:\n    command: a\n    args: 1\n', {}, 'a.yaml').a).toBe(
      'a.yaml:4: mcpServers.a.args: expected Array',
    );
    expect(() => read('mcpServers:\n  a: {}\n  a: {}\n', {}, 'a.yaml')).toThrow('a.yaml:3: not valid YAML');
  });
});
