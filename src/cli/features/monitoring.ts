import type { Feature } from '../plan.js';

export const monitoring: Feature = { options() {}, apply() {} };
