export type { FactoryContext, SdkFactory, SdkServer } from '../sdk/types.js';
export { type ClientTransport, clientTransport } from './client-transport.js';
export { fromSdk } from './from-sdk.js';
