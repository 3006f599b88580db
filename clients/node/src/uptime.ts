import { uptime as systemUptime } from "node:os";

/** More than the rounding of the system's uptime. */
const JUMP_MS = 20;

let wallAheadMs = -Infinity;
let systemAheadMs: number | undefined;
let suspendedMs = 0;

/**
 * The clock of validities, in milliseconds: `performance.now()` and the time for which Linux was
 * suspended, which that leaves out.
 *
 * The system's uptime counts a suspend, but is coarse and slow to read. So it is asked only when
 * the wall clock has jumped, to tell a suspend from a step of that clock.
 */
export function uptime(): number {
  const ahead = Date.now() - performance.now();
  if (process.platform === "linux" && Math.abs(ahead - wallAheadMs) > JUMP_MS) {
    wallAheadMs = ahead;
    countSuspends();
  }
  return performance.now() + suspendedMs;
}

function countSuspends(): void {
  try {
    // The least of a few, because a pause between the two clocks would add to one.
    const ahead = Math.min(...[1, 2, 3].map(() => -performance.now() + systemUptime() * 1000));
    systemAheadMs ??= ahead;
    suspendedMs = Math.max(suspendedMs, ahead - systemAheadMs);
  } catch {
    // A sandbox may forbid the uptime.
  }
}
