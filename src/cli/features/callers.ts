import type { Feature } from '../plan.js';

/** Who may call `serve`. */
export const callers: Feature<{ allowAnonymous?: boolean }> = {
  options(command) {
    command
      .optionsGroup('Callers:')
      .option('--allow-anonymous', 'serve anyone, with no authentication')
      .addHelpText('after', '\nMCP_FERRY_TOKEN is a bearer token that callers must present.');
  },
  apply({ allowAnonymous }, { outlet }) {
    outlet.allowAnonymous = allowAnonymous;
    outlet.token = process.env.MCP_FERRY_TOKEN?.trim();
  },
};
