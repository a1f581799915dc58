import { setFlagsFromString } from 'node:v8';

/** Fits the garbage collector to a relay. The process is ours here; the library leaves its host's settings alone. */
export function tuneHeap(): void {
  // V8 sees calls in flight survive one collection, and from then on makes every call in the old generation.
  setFlagsFromString('--no-allocation-site-pretenuring');
}
