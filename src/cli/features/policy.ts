import type { Feature } from '../plan.js';

export const policy: Feature = { options() {}, apply() {} };
