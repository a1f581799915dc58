import { checked, checkedOutlet, rejecting } from './checked.js';
import * as fetch from './fetch-handler.js';
import * as command from './from-command.js';
import * as handler from './from-handler.js';
import * as url from './from-url.js';
import * as node from './node-handler.js';
import { COMMAND, HANDLER, HTTP, LISTENING, REMOTE, STDIO } from './option-shapes.js';
import * as http from './serve-http.js';
import * as stdio from './serve-stdio.js';

export const fromCommand: typeof command.fromCommand = checked(command.fromCommand, 'fromCommand', COMMAND, 2);
export const fromHandler: typeof handler.fromHandler = checked(handler.fromHandler, 'fromHandler', HANDLER);
export const fromUrl: typeof url.fromUrl = checked(url.fromUrl, 'fromUrl', REMOTE);

export const serveHttp: typeof http.serveHttp = rejecting(checkedOutlet(http.serveHttp, 'serveHttp', LISTENING));
export const serveStdio: typeof stdio.serveStdio = rejecting(checkedOutlet(stdio.serveStdio, 'serveStdio', STDIO));
export const nodeHandler: typeof node.nodeHandler = checkedOutlet(node.nodeHandler, 'nodeHandler', HTTP);
export const fetchHandler: typeof fetch.fetchHandler = checkedOutlet(fetch.fetchHandler, 'fetchHandler', HTTP);
