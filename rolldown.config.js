import { isAbsolute } from 'node:path';
import { defineConfig } from 'rolldown';

/** Joins the command's modules into a few files: a host starts `connect` each time it opens, and each file costs time. */
export default defineConfig({
  input: { 'mcp-ferry': 'dist/cli/main.js' },
  platform: 'node',
  logLevel: 'warn',
  preserveEntrySignatures: false,
  external: (id) => !id.startsWith('.') && !isAbsolute(id),
  // One folder below dist, as the modules were, so that paths from import.meta.url still hold.
  output: { dir: 'dist/bin', chunkFileNames: '[name].js', cleanDir: true, comments: false },
});
