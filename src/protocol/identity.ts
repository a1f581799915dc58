/** How we name ourselves. It is not read from package.json, which an app that bundles the library does not keep. */
export const FERRY = { name: 'mcp-ferry', version: '0.1.0' };
