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

/**
 * Runs `work` with a signal that aborts with any of `sources`, or once `work` has ended. Unlike
 * with `AbortSignal.any`, to read it is to read them, and they keep no trace of it afterwards.
 */
export async function within(
  sources: AbortSignal[],
  work: (signal: AbortSignal) => Promise<unknown>,
): Promise<void> {
  const controller = new AbortController();
  const follow = () => {
    const ended = sources.find((source) => source.aborted);
    if (ended) controller.abort(ended.reason);
  };
  checkOnRead(controller.signal, follow);
  for (const source of sources) source.addEventListener("abort", follow);
  try {
    follow();
    await work(controller.signal);
  } catch (error) {
    controller.abort(error);
    throw error;
  } finally {
    for (const source of sources) source.removeEventListener("abort", follow);
    controller.abort();
  }
}
