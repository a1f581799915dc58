/** The shape of a config file. schema/config.json is generated from it. */
import * as v from 'valibot';
import { durationText as duration, settingsEntries } from './settings.js';

function about<Schema extends v.GenericSchema>(schema: Schema, description: string) {
  return v.optional(v.pipe(schema, v.description(description)));
}

/** valibot takes an array for an object. */
function table<Schema extends v.GenericSchema>(values: Schema) {
  return v.pipe(
    v.unknown(),
    v.check((input) => !Array.isArray(input), 'expected Object'),
    v.record(v.string(), values),
  );
}

const text = v.pipe(v.string(), v.nonEmpty('must not be empty'));
const texts = v.array(text);
const scalar = v.union([v.string(), v.number(), v.boolean()]);

/** VS Code's form. */
const hostRules = {
  filesystem: v.optional(
    v.strictObject({
      allowRead: v.optional(texts),
      allowWrite: v.optional(texts),
      denyRead: v.optional(texts),
      denyWrite: v.optional(texts),
    }),
  ),
  network: v.optional(v.strictObject({ allowedDomains: v.optional(texts), deniedDomains: v.optional(texts) })),
};

export const hostSandbox = v.strictObject(hostRules);

const ownSandbox = v.strictObject({
  read: about(texts, 'Paths that it may read'),
  write: about(texts, 'Paths that it may read and write'),
  hide: about(texts, 'Paths within those that it may not see'),
  network: about(v.boolean(), 'Whether it may use the network. Default: false'),
  wrapper: about(v.pipe(texts, v.nonEmpty('must not be empty')), 'A command that confines it, in place of bubblewrap'),
});

const sandbox = v.union([v.boolean(), ownSandbox, hostSandbox]);

const serverEntries = {
  type: about(v.string(), 'Ignored: the transport is detected'),
  command: about(text, 'The program to start, with no shell'),
  // YAML reads a key with nothing after it as null.
  args: v.nullish(v.array(scalar)),
  env: about(v.nullable(table(v.nullable(scalar))), "Laid over the system's base variables"),
  envFile: about(text, 'A file of NAME=value lines'),
  callerEnv: about(texts, "Which of a caller's own variables this command gets. Default: none"),
  cwd: v.optional(v.string()),
  sandbox: about(sandbox, 'Confines the command'),
  sandboxEnabled: v.optional(v.boolean()),
  url: about(text, 'An https://, http:// or unix:// URL'),
  serverUrl: about(text, 'The same as url'),
  httpUrl: about(text, 'The same as url'),
  urls: about(v.pipe(texts, v.nonEmpty('must not be empty')), 'Replicas of one server, which are balanced'),
  headers: v.nullish(table(scalar)),
  headersHelper: about(text, 'A shell command that prints headers'),
  oauth: v.optional(
    v.union([
      v.boolean(),
      v.object({
        clientId: v.optional(v.string()),
        clientSecret: v.optional(v.string()),
        scope: v.optional(v.string()),
        scopes: v.optional(v.union([v.string(), texts])),
        callbackPort: v.optional(v.pipe(v.number(), v.integer())),
        resource: v.optional(v.string()),
      }),
    ]),
  ),
  allowHttp: about(v.boolean(), 'Lets credentials travel over plain HTTP beyond loopback'),
  healthInterval: about(duration, 'How often an idle URL is checked. Default: 30s, or 5s for urls'),
  isolate: about(v.picklist(['session', 'principal', 'shared']), 'Who shares a child'),
  allowClientRoots: v.optional(v.boolean()),
  spare: about(v.boolean(), 'Keeps an unused child warm. Default: false'),
  maxChildren: v.optional(v.pipe(v.number(), v.integer(), v.minValue(1))),
  childIdle: v.optional(duration),
};

export const server = v.object(serverEntries);

export const entry = v.object({
  ...serverEntries,
  disabled: v.optional(v.boolean()),
  enabled: v.optional(v.boolean()),
  route: about(
    v.strictObject({
      param: v.pipe(text, v.description('The x-mcp-header name of the parameter, such as Region')),
      argument: about(text, 'The argument to use for a tool that has no such annotation'),
      default: about(text, 'The destination of a call without the parameter. Default: the first'),
      to: table(server),
    }),
    'Picks a server by a mirrored parameter',
  ),
});

export const ferry = v.strictObject({
  ...settingsEntries,
  patience: about(duration, 'How long a merged list waits for one server. Default: 5s'),
  sandbox: about(v.union([v.boolean(), ownSandbox]), 'Confines each command that has no "sandbox" of its own'),
});

export const inputs = v.array(
  v.object({
    id: text,
    description: v.optional(v.string()),
    password: v.optional(v.boolean()),
    default: v.optional(v.string()),
  }),
);

/** A host's file. The loader checks it part by part, so that one bad entry leaves the rest. */
export const configFile = v.object({
  mcpServers: v.optional(table(entry)),
  servers: v.optional(table(entry)),
  inputs: v.optional(inputs),
  sandbox: about(hostSandbox, 'The rules for entries that have "sandboxEnabled"'),
  ferry: v.optional(ferry),
});

export type ServerEntry = v.InferOutput<typeof server>;
export type SandboxEntry = v.InferOutput<typeof sandbox>;
export type HostSandbox = v.InferOutput<typeof hostSandbox>;
export type FerrySettings = v.InferOutput<typeof ferry>;
