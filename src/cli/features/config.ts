import type { Feature } from '../plan.js';

export const config: Feature = { options() {}, apply() {} };
