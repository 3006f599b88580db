// What the sidecar refuses, in its words. src/api/parse.rs is the original.
import { toMs } from "../clock.js";
import type { Duration } from "../generated/google/protobuf/duration.js";
import { type ExtendRequest, type LockRequest, Mode } from "../generated/sidelock/v1/lock.js";
import type { Failure } from "../generated/sidelock/v1/session.js";
import { Code } from "../transport/status.js";

type Range = [leastMs: number, mostMs: number];

export const DAY_MS = 24 * 3_600_000;
const TTL: Range = [100, DAY_MS];
const MAX_HOLD: Range = [100, 30 * DAY_MS];
const MIN_HOLD: Range = [0, 30 * DAY_MS];
const LOCK_DELAY: Range = [0, DAY_MS];
const WAIT: Range = [0, 315_576_000_000_000];

/** Thrown inside the fake, and sent to the client. */
export class Refusal extends Error implements Failure {
  constructor(
    readonly code: number,
    readonly reason: string,
    message: string,
    readonly metadata: Record<string, string> = {},
  ) {
    super(message);
  }
}

export function invalid(field: string, problem: string): Refusal {
  return new Refusal(Code.INVALID_ARGUMENT, field.toUpperCase(), `\`${field}\` ${problem}`);
}

export function lost(cause: string): Refusal {
  const message = `the lock is lost: ${cause}; stop the work, then lock again`;
  return new Refusal(Code.FAILED_PRECONDITION, "LOCK_LOST", message, { cause });
}

export function checkLock(request: LockRequest): void {
  checkSize("note", request.note, 1024);
  checkSize("reentry_key", request.reentryKey, 256);
  if (request.unfair) checkUnfair(request);
  checkNames(request);
  checkDuration("ttl", request.ttl, TTL);
  checkLimit(request);
  checkDuration("max_hold", request.maxHold, MAX_HOLD);
  checkDuration("min_hold", request.minHold, MIN_HOLD);
  checkDuration("lock_delay", request.lockDelay, LOCK_DELAY);
  checkDuration("wait", request.wait, WAIT);
}

export function checkExtension({ ttl, minHold }: ExtendRequest): void {
  checkDuration("ttl", ttl, TTL);
  checkDuration("min_hold", minHold, MIN_HOLD);
}

export function checkValue(value: Uint8Array): void {
  checkSize("value", value, 4096);
}

export function checkName(name: string, field = "name", prefix = ""): void {
  if (!name) throw invalid(field, `${prefix}must not be empty`);
  checkSize(field, name, 512, prefix);
  if (/\p{Cc}/u.test(name)) throw invalid(field, `${prefix}must not contain control characters`);
}

function checkNames({ name, extraNames }: LockRequest): void {
  if (extraNames.length > 15) {
    throw invalid("extra_names", `has ${extraNames.length} names, and the most is 15`);
  }
  checkName(name);
  for (const [index, extra] of extraNames.entries()) {
    checkName(extra, "extra_names", `entry ${index} `);
    if (extra === name || extraNames.indexOf(extra) < index) {
      const problem = `repeats ${JSON.stringify(extra)}, so the call would wait for itself`;
      throw invalid("extra_names", problem);
    }
  }
}

function checkUnfair(request: LockRequest): void {
  const conflicts = {
    mode: request.mode === Mode.MODE_SHARED || request.mode === Mode.MODE_SEMAPHORE,
    extra_names: request.extraNames.length,
    reentry_key: request.reentryKey,
    min_hold: toMs(request.minHold),
    lock_delay: toMs(request.lockDelay),
    guard: request.guard,
  };
  for (const [field, isUsed] of Object.entries(conflicts)) {
    const problem = `cannot go with this \`${field}\`, which needs an etcd key for each hold`;
    if (isUsed) throw invalid("unfair", `${problem}; leave one of them out`);
  }
}

function checkLimit({ mode, limit }: LockRequest): void {
  if (mode !== Mode.MODE_SEMAPHORE) {
    if (limit) throw invalid("limit", "needs MODE_SEMAPHORE: no other mode counts permits");
  } else if (limit < 1 || limit > 1000) {
    throw invalid("limit", `is ${limit}, and a semaphore needs 1 to 1000 permits`);
  }
}

export function checkDuration(
  field: string,
  given: Duration | undefined,
  [least, most]: Range,
): void {
  if (!given) return;
  const ms = toMs(given);
  if (ms < 0) throw invalid(field, "must not be negative");
  if (ms < least) throw invalid(field, `is ${ms}ms, and the least is ${least}ms`);
  if (ms > most) throw invalid(field, `is ${ms}ms, and the most is ${most}ms`);
}

export function checkSize(
  field: string,
  given: string | Uint8Array,
  most: number,
  prefix = "",
): void {
  const bytes = Buffer.byteLength(given);
  if (bytes > most) throw invalid(field, `${prefix}has ${bytes} bytes, and the most is ${most}`);
}
