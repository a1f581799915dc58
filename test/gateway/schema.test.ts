import { readFileSync, writeFileSync } from 'node:fs';
import { toJsonSchema } from '@valibot/to-json-schema';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { configFile, entry, server } from '../../src/config/schema.js';
import { files } from './support.js';

const FILE = 'schema/config.json';
const generated = {
  title: 'mcp-ferry config file',
  ...toJsonSchema(configFile, {
    ignoreActions: ['check', 'raw_check'],
    definitions: { entry, server },
    errorMode: 'ignore',
  }),
};
if (process.env.UPDATE_SCHEMA) writeFileSync(FILE, `${JSON.stringify(generated, null, 2)}\n`);
const shipped = JSON.parse(readFileSync(FILE, 'utf8'));
const validate = new Ajv({ strict: false }).compile(shipped);

test('the shipped schema is what the validator gives (UPDATE_SCHEMA=1 rewrites it)', () => {
  expect(shipped).toEqual(generated);
});

const url = 'https://example.com/mcp';
test.each([
  [true, { mcpServers: { a: { command: 'a', args: ['b', 1], env: { A: 1 }, autoApprove: [] } }, theme: 1 }],
  [true, { servers: { a: { urls: [url], healthInterval: '1s' } }, inputs: [{ id: 'a', type: 'promptString' }] }],
  [
    true,
    {
      mcpServers: { a: { route: { param: 'R', to: { eu: { url }, us: { command: 'a', sandbox: { read: ['/'] } } } } } },
    },
  ],
  [true, { mcpServers: {}, ferry: { patience: '1s', policy: { rules: [{ effect: 'deny', tool: 'x*' }] } } }],
  [false, { mcpServers: {}, ferry: { unknown: 1 } }],
  [false, { mcpServers: {}, ferry: { policy: { rules: [{ effect: 'maybe' }] } } }],
  [false, { mcpServers: { a: { command: 'a', args: 'b' } } }],
  [false, { mcpServers: { a: { command: 'a', env: ['A=1'] } } }],
  [false, { mcpServers: { a: { command: 'a', sandbox: { reads: [] } } } }],
  [false, { mcpServers: { a: { route: { to: { eu: { url } } } } } }],
])('the schema and the loader both say %s of %j', (valid, config) => {
  using scratch = files();
  const loads = (): boolean => {
    try {
      return loadConfig(scratch.write('a.json', config)).entries.every((each) => 'target' in each);
    } catch {
      return false;
    }
  };
  expect([validate(config), loads()]).toEqual([valid, valid]);
});
