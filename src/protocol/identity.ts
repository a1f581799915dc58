import { readFileSync } from 'node:fs';

const manifest: { name: string; version: string } = JSON.parse(
  readFileSync(new URL('../../package.json', import.meta.url), 'utf8'),
);

/** Our `clientInfo` or `serverInfo`, where there is no one else's to relay. */
export const FERRY = { name: manifest.name, version: manifest.version };
