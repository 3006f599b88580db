/**
 * Has `signal` run `check` before it answers. After a pause or a blocked event loop, the app may
 * ask before any timer has run.
 */
export function checkOnRead(signal: AbortSignal, check: () => void): void {
  const checked = (key: string) => () => {
    check();
    return Reflect.get(Object.getPrototypeOf(signal), key, signal);
  };
  Object.defineProperties(signal, {
    aborted: { get: checked("aborted"), configurable: true },
    reason: { get: checked("reason"), configurable: true },
    throwIfAborted: {
      value: () => {
        if (signal.aborted) throw signal.reason;
      },
      configurable: true,
      writable: true,
    },
  });
}
