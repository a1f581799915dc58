import type { Feature } from '../plan.js';

export const trace: Feature = { options() {}, apply() {} };
