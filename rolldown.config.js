import { readFileSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { defineConfig } from 'rolldown';

const REQUIRED = '\0required:';

/** An `import` of a built-in module reads all its getters. On Node.js 24, those of `node:http` load undici: 7 MB. */
const requireBuiltins = {
  name: 'require-builtins',
  resolveId(id, _importer, { kind }) {
    if (!id.startsWith('node:')) return null;
    // The bundle makes its `require` from node:module.
    return kind === 'import-statement' && id !== 'node:module' ? `${REQUIRED}${id}.cjs` : { id, external: true };
  },
  load: (id) =>
    id.startsWith(REQUIRED) ? `module.exports = require('${id.slice(REQUIRED.length, -'.cjs'.length)}');` : null,
};

/** Commander is the one dependency inside the bundle, since every start needs it. */
const commanderLicense = {
  name: 'commander-license',
  generateBundle() {
    const source = readFileSync('node_modules/commander/LICENSE');
    this.emitFile({ type: 'asset', fileName: 'commander.LICENSE', source });
  },
};

/** Joins the command's modules into a few files: a host starts `connect` each time it opens, and each file costs time. */
export default defineConfig({
  input: { 'mcp-ferry': 'dist/cli/main.js' },
  platform: 'node',
  logLevel: 'warn',
  preserveEntrySignatures: false,
  external: (id) => !/^(?:\.|\0|node:|commander$)/.test(id) && !isAbsolute(id),
  plugins: [requireBuiltins, commanderLicense],
  // One folder below dist, as the modules were, so that paths from import.meta.url still hold.
  output: { dir: 'dist/bin', chunkFileNames: '[name].js', cleanDir: true, comments: false },
});
