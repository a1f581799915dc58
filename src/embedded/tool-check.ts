import { Json } from '../json/json.js';
import { within } from '../protocol/cancel.js';
import { FERRY } from '../protocol/identity.js';
import type { Log } from '../protocol/log.js';
import { newRequest } from '../protocol/message.js';
import { modernMeta } from '../protocol/meta.js';
import { LOCAL, ownCall, type Service } from '../protocol/service.js';
import { allPages } from '../wire/pages.js';
import { mirrorsOf } from '../wire/tool-catalog.js';
import { looksSecret } from '../wire/tool-mirrors.js';

const LIST_TIME = 10_000;

/** Tells a server's author of `x-mcp-header` annotations that clients will refuse, or that expose a secret. */
export async function checkTools(service: Service, log: Log): Promise<void> {
  const meta = modernMeta(Json.EMPTY, FERRY);
  const tools = await within(LIST_TIME, 'The server did not list its tools', (cancel) =>
    allPages('tools', (params) =>
      service.request(newRequest('tools/list', params.with('_meta', meta)), ownCall(LOCAL, cancel)),
    ),
  );
  for (const tool of tools) {
    const name = JSON.stringify(tool.get('name')?.value);
    const { mirrors, problem } = mirrorsOf(tool);
    if (problem) log.error(`Clients on HTTP will drop the tool ${name}: its ${problem}`);
    for (const { path, header } of mirrors.filter(looksSecret)) {
      log.warn(
        `The tool ${name} mirrors "${path.join('.')}" into the ${header} header. It looks like a secret, and proxies log headers`,
      );
    }
  }
}
