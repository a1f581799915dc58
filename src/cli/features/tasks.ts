import type { Feature } from '../plan.js';

export const tasks: Feature = { options() {}, apply() {} };
