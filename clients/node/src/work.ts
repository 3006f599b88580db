import type { Hold } from "./types.js";

export type Work<T> = (hold: Hold) => T | Promise<T>;

/** Runs `work`, and unlocks however it ends. */
export async function runUnder<T>(hold: Hold, work: Work<T>): Promise<T> {
  let result: T;
  try {
    result = refuseGenerator(await work(hold));
  } catch (error) {
    await hold.unlock().catch((loss) => {
      if (wraps(error, loss)) throw loss;
    });
    throw error;
  }
  await hold.unlock();
  return result;
}

/** Work that a signal has aborted often fails with an error that wraps its reason. */
export function wraps(error: unknown, reason: unknown): boolean {
  return (error as Error | undefined)?.cause === reason;
}

export function checkWork(work: unknown): void {
  if (typeof work !== "function") throw new TypeError("the work must be a function");
}

export function refuseGenerator<T>(result: T): T {
  if (!/^\[object (Async)?Generator\]$/.test(Object.prototype.toString.call(result))) return result;
  throw new TypeError("a generator would run after the unlock; call lock() inside it instead");
}
