/** The stateless revision. */
export const MODERN = '2026-07-28';

export const LATEST_LEGACY = '2025-11-25';

/** The only revision with JSON-RPC batches. */
export const BATCHING = '2025-03-26';

/** The revisions that open with `initialize`, newest first. */
export const LEGACY: readonly string[] = [LATEST_LEGACY, '2025-06-18', BATCHING, '2024-11-05'];

export type Era = 'modern' | 'legacy';
