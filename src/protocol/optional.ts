import { UsageError } from './errors.js';

/**
 * Loads optional peer dependencies, as in `optional('--store redis://', ['iovalkey'], () => import('iovalkey'))`.
 * If one is not installed, throws a UsageError that names the command to run.
 */
export async function optional<T>(feature: string, packages: readonly string[], load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code !== 'ERR_MODULE_NOT_FOUND' || !packages.some((name) => message.includes(`'${name}'`))) throw error;
    const list = packages.join(' ');
    throw new UsageError(
      `${feature} needs ${packages.join(', ')}. Run "npm install ${list}" where mcp-ferry is installed`,
    );
  }
}
