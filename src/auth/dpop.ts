/** Tokens that are bound to a key (RFC 9449). The key is stored with the login, so that other processes can use it. */
import { generateKeyPairSync, type JsonWebKey } from 'node:crypto';
import { DpopSession } from '@modelcontextprotocol/client';
import { type CryptoKey, calculateJwkThumbprint, importJWK, type JWK } from 'jose';

const alg = 'ES256';

export function newDpopKey(): JsonWebKey {
  return generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ format: 'jwk' });
}

export async function dpopSession(key: JsonWebKey): Promise<DpopSession> {
  const { d: _private, ...publicJwk } = key as JWK;
  const privateKey = (await importJWK(key as JWK, alg)) as CryptoKey;
  const publicKey = (await importJWK(publicJwk, alg)) as CryptoKey;
  const thumbprint = await calculateJwkThumbprint(publicJwk);
  return DpopSession.create({ keyPair: { privateKey, publicKey, publicJwk, thumbprint, alg } });
}
