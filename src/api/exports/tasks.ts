export type { TaskOptions } from '../durability.js';
