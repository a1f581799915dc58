/** The sources and outlets as the package exports them: their arguments are checked first. */
import { isObject } from '../json/is-object.js';
import { UsageError } from '../protocol/errors.js';
import { checkOptions, type Kind, respelled } from './check-options.js';

type Shape = Readonly<Record<string, Kind>>;

/** `make`, with the argument at `position` checked as its options. */
export function checked<F extends (...args: never[]) => unknown>(make: F, name: string, shape: Shape, position = 1): F {
  const respell = (error: unknown): never => {
    throw respelled(error, shape);
  };
  return ((...args: never[]) => {
    checkOptions(name, args[position], shape);
    try {
      const made = make(...args);
      return made instanceof Promise ? made.catch(respell) : made;
    } catch (error) {
      return respell(error);
    }
  }) as F;
}

/** As `checked`, for a function that takes a source. */
export function checkedOutlet<F extends (...args: never[]) => unknown>(open: F, name: string, shape: Shape): F {
  const withOptions = checked(open, name, shape);
  return ((...args: never[]) => {
    const source: unknown = args[0];
    if (isObject(source) && typeof source.open === 'function') return withOptions(...args);
    const advice =
      source instanceof Promise ? 'await it first' : 'make one with fromSdk, fromHandler, fromCommand or fromUrl';
    throw new UsageError(`${name} takes a source; ${advice}`);
  }) as F;
}

/** A function that gives a promise rejects, and never throws. */
export function rejecting<F extends (...args: never[]) => Promise<unknown>>(start: F): F {
  return (async (...args: never[]) => start(...args)) as F;
}
