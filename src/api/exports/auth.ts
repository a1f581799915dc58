export type { CallerOptions, EnvMapping, ScopeRules } from '../../auth/caller-options.js';
export type { OAuthOptions } from '../../auth/login-options.js';
export type { NamedToken, Verify } from '../../auth/verifier.js';
export { type LoginOptions, login, logout } from '../login.js';
