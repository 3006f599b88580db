// Not the globals, which an app's tests may have replaced with fake timers.
import { uptime } from "node:os";
import { performance } from "node:perf_hooks";
import type { Duration } from "./generated/google/protobuf/duration.js";

/** The rounding of the system's uptime. */
const TICK_MS = 10;
/** Going to sleep and waking take a machine longer than this. */
const SHORTEST_SUSPEND_MS = 5;

let askedAt = -Infinity;
let systemAheadMs: number | undefined;
let suspendedMs = 0;

/**
 * The client's only clock, in milliseconds: `performance.now()` and the time for which Linux was
 * suspended, which that leaves out. The system's uptime counts it, but is coarse and slow to read.
 */
export function now(): number {
  const awakeMs = performance.now();
  if (awakeMs - askedAt > SHORTEST_SUSPEND_MS && process.platform === "linux") {
    askedAt = awakeMs;
    countSuspends();
  }
  return awakeMs + suspendedMs;
}

export function toDuration(ms: number | undefined): Duration | undefined {
  if (ms === undefined) return undefined;
  return { seconds: Math.trunc(ms / 1000), nanos: Math.trunc((ms % 1000) * 1e6) };
}

export function toMs(duration: Duration | undefined): number {
  return duration ? duration.seconds * 1000 + duration.nanos / 1e6 : 0;
}

function countSuspends(): void {
  try {
    // In this order, a pause between the two readings does not look like a suspend.
    const aheadMs = uptime() * 1000 - performance.now();
    systemAheadMs ??= aheadMs;
    const missedMs = aheadMs - systemAheadMs - suspendedMs;
    if (missedMs > 2 * TICK_MS) suspendedMs += missedMs + TICK_MS;
  } catch {
    // A sandbox may forbid the uptime.
  }
}
