import { randomUUID } from "node:crypto";
import type { Duration } from "./generated/google/protobuf/duration.js";
import { ElectionServiceService as elections } from "./generated/sidelock/v1/election.js";
import {
  type ExtendRequest,
  type HoldResponse,
  LockRequest,
  LockServiceService as locks,
  Mode,
} from "./generated/sidelock/v1/lock.js";
import { ownerHeader } from "./owner.js";
import type { Line, Listener, Sidecar, Unary } from "./sidecar.js";
import type { CampaignOptions, Durations, LockOptions } from "./types.js";

/** The RPCs behind a hold, which differ between a lock and an election. */
export interface Calls {
  /** Carries the same request id every time. */
  ask(
    waitMs: number | undefined,
    withdrawing: boolean,
    listener: Listener<HoldResponse>,
  ): Line<HoldResponse>;
  resume(handle: string, listener: Listener<HoldResponse>): Line<HoldResponse>;
  release: Unary<{ handle: string }, { wasHeld: boolean }>;
}

const CAMPAIGN_OPTIONS = ["ttlMs", "waitMs", "releaseOnDisconnect", "signal", "onQueued", "owner"];
const LOCK_OPTIONS = [
  ...CAMPAIGN_OPTIONS,
  ...["note", "mode", "limit", "extraNames", "reentryKey", "guard", "unfair"],
  ...["maxHoldMs", "minHoldMs", "lockDelayMs"],
];
const MODES = {
  exclusive: Mode.MODE_EXCLUSIVE,
  shared: Mode.MODE_SHARED,
  semaphore: Mode.MODE_SEMAPHORE,
};

export function lockCalls(sidecar: Sidecar, name: string, options: LockOptions): Calls {
  const attempt = attempts(name, options, LOCK_OPTIONS);
  const header = ownerHeader(options.owner);
  return {
    ask: (waitMs, withdrawing, listener) =>
      sidecar.open(locks.hold, { lock: attempt(waitMs, withdrawing) }, listener, header),
    resume: (handle, listener) => sidecar.open(locks.hold, { handle }, listener, header),
    release: locks.unlock,
  };
}

export function campaignCalls(
  sidecar: Sidecar,
  name: string,
  value: Uint8Array,
  options: CampaignOptions,
): Calls {
  const attempt = attempts(name, options, CAMPAIGN_OPTIONS);
  const header = ownerHeader(options.owner);
  return {
    ask: (waitMs, withdrawing, listener) =>
      sidecar.open(
        elections.campaign,
        { candidate: { ...attempt(waitMs, withdrawing), value } },
        listener,
        header,
      ),
    resume: (handle, listener) => sidecar.open(elections.campaign, { handle }, listener, header),
    release: elections.resign,
  };
}

export function newDurations(durations: Durations): Omit<ExtendRequest, "handle"> {
  if (typeof durations !== "object") throw new TypeError("pass an object, as in { ttlMs: 30000 }");
  checkOptions(durations, ["ttlMs", "minHoldMs"]);
  return { ttl: duration(durations.ttlMs), minHold: duration(durations.minHoldMs) };
}

/** Checks what plain JavaScript can get wrong: an ignored option would grant less than was asked. */
function checkOptions(options: object, known: string[]): void {
  for (const [key, value] of Object.entries(options)) {
    if (!known.includes(key)) {
      throw new TypeError(`unknown option "${key}"; choose from ${known.join(", ")}`);
    }
    if (key.endsWith("Ms") && value !== undefined && !Number.isFinite(value)) {
      throw new TypeError(`${key} must be a finite number of milliseconds`);
    }
  }
}

function attempts(name: string, options: LockOptions, known: string[]) {
  checkOptions(options, known);
  const { mode = "exclusive", extraNames = [] } = options;
  if (!Object.hasOwn(MODES, mode)) throw new TypeError(`unknown mode "${mode}"`);
  if (!Array.isArray(extraNames)) throw new TypeError("extraNames must be an array");
  if (typeof name !== "string") throw new TypeError("name must be a string");
  if (typeof (options.owner ?? "") !== "string") throw new TypeError("owner must be a string");
  if (options.onQueued !== undefined && typeof options.onQueued !== "function") {
    throw new TypeError("onQueued must be a function");
  }

  const request = LockRequest.fromPartial({
    name,
    requestId: randomUUID(),
    ttl: duration(options.ttlMs),
    releaseOnDisconnect: options.releaseOnDisconnect,
    note: options.note,
    mode: MODES[mode],
    limit: options.limit,
    extraNames,
    reentryKey: options.reentryKey,
    maxHold: duration(options.maxHoldMs),
    minHold: duration(options.minHoldMs),
    lockDelay: duration(options.lockDelayMs),
    guard: options.guard,
    unfair: options.unfair,
  });
  return (waitMs: number | undefined, withdrawing: boolean): LockRequest => ({
    ...request,
    wait: duration(waitMs),
    releaseOnDisconnect: request.releaseOnDisconnect || withdrawing,
  });
}

function duration(ms: number | undefined): Duration | undefined {
  if (ms === undefined) return undefined;
  return { seconds: Math.trunc(ms / 1000), nanos: Math.trunc((ms % 1000) * 1e6) };
}
