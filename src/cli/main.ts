#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { describe, UsageError } from '../protocol/errors.js';
import { FERRY } from '../protocol/identity.js';
import { printable } from '../protocol/log.js';
import { addCall } from './call.js';
import { addConnect } from './connect.js';
import { applyEnvironment } from './environment.js';
import { addLogin } from './login.js';
import { addProbe } from './probe.js';
import { addServe } from './serve.js';

const program = new Command(FERRY.name)
  .description('Joins any MCP client to any MCP server. Any option can also be set as MCP_FERRY_<NAME>.')
  .version(FERRY.version)
  .enablePositionalOptions()
  .showHelpAfterError("(a command's own options go after --; see --help)")
  .exitOverride()
  .hook('preAction', (_program, command) => applyEnvironment(command));
// A host waits for `connect`, and declaring the other commands costs it time and memory.
const commands = process.argv[2] === 'connect' ? [addConnect] : [addServe, addConnect, addProbe, addCall, addLogin];
for (const add of commands) add(program);

// A log reader that has gone must not take the server with it.
process.stderr.on('error', () => {});

program
  .parseAsync()
  .catch((error: unknown) => {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else {
      process.stderr.write(`${FERRY.name}: ${printable(describe(error))}\n`);
      process.exitCode = error instanceof UsageError ? 2 : 1;
    }
  })
  // Whatever is still open must not keep us; what is still being written gets a moment.
  .finally(() => setTimeout(() => process.exit(), 1000).unref());
