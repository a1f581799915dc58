import type { Feature } from '../plan.js';

export const login: Feature = { options() {}, apply() {} };
