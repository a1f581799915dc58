/** Aborts at the first signal to stop. A second one does not wait for calls in flight. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  let first = 0;
  const stop = (): void => {
    // npx passes on a signal that the terminal has already sent to us.
    if (controller.signal.aborted && performance.now() - first > 500) process.exit(1);
    first ||= performance.now();
    controller.abort();
  };
  process.on('SIGINT', stop).on('SIGTERM', stop);
  // Children are in groups of their own and miss a hang-up. With a config file, the signal reloads that instead.
  process.on('SIGHUP', () => {
    if (process.listenerCount('SIGHUP') === 1) stop();
  });
  return controller.signal;
}
