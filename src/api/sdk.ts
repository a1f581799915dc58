import { checked, checkedOutlet } from './checked.js';
import * as client from './client-transport.js';
import * as server from './from-sdk.js';
import { OUTLET, POOL } from './option-shapes.js';

export type { FactoryContext, SdkFactory, SdkServer } from '../sdk/types.js';
export type { ClientTransport } from './client-transport.js';

export const fromSdk: typeof server.fromSdk = checked(server.fromSdk, 'fromSdk', POOL);
export const clientTransport: typeof client.clientTransport = checkedOutlet(
  client.clientTransport,
  'clientTransport',
  OUTLET,
);
