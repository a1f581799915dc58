/** Preloaded into the conformance suite, which imports `fs.globSync` for a command that we do not run. */
import * as fs from 'node:fs';
import { register } from 'node:module';

const asUrl = (code: string): string => `data:text/javascript,${encodeURIComponent(code)}`;
const shim = asUrl(`export * from 'node:fs'; export { default } from 'node:fs'; export const globSync = undefined;`);

if (!('globSync' in fs)) {
  register(
    asUrl(`export const resolve = (name, context, next) =>
      name === 'fs' && context.parentURL?.includes('/conformance/dist/')
        ? { url: ${JSON.stringify(shim)}, shortCircuit: true }
        : next(name, context);`),
  );
}
