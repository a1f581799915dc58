import { hash, timingSafeEqual } from 'node:crypto';
import { Failure } from '../protocol/errors.js';
import { type Gate, header } from '../protocol/exchange.js';
import type { Principal } from '../protocol/service.js';

/** Lets in the callers that present one bearer token. They are one principal. */
export function tokenGate(token: string): Gate {
  const expected = hash('sha256', token, 'buffer');
  const principal: Principal = { id: 'token', scopes: [] };
  return (exchange) => {
    const given = /^Bearer +(\S+)$/i.exec(header(exchange.headers, 'authorization') ?? '')?.[1];
    if (given === undefined || !timingSafeEqual(hash('sha256', given, 'buffer'), expected)) {
      const challenge = given === undefined ? 'Bearer' : 'Bearer error="invalid_token"';
      throw new Failure('unauthenticated', 'A valid bearer token is required', {
        headers: { 'www-authenticate': challenge },
      });
    }
    exchange.principal = principal;
    return false;
  };
}
