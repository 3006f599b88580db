import { AsyncResource } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { isUint8Array } from "node:util/types";
import { toDuration } from "./clock.js";
import type { Candidate } from "./generated/sidelock/v1/election.js";
import { type ExtendRequest, type LockRequest, Mode } from "./generated/sidelock/v1/lock.js";
import { ownerOf } from "./owner.js";
import type { CampaignOptions, Durations, LockOptions, PartitionsOptions } from "./types.js";

/** A call for a lock or a lead. It is checked, so it can be encoded whenever a stream is open. */
export interface Request extends Pick<CampaignOptions, "waitMs" | "signal" | "onQueued"> {
  lock: LockRequest | undefined;
  campaign: Candidate | undefined;
  owner: string;
}

type Options = LockOptions & PartitionsOptions;
type Option = keyof Options;
type Kind = [description: string, fits: (value: unknown) => boolean];

const MODES = {
  exclusive: Mode.MODE_EXCLUSIVE,
  shared: Mode.MODE_SHARED,
  semaphore: Mode.MODE_SEMAPHORE,
};

const isText = (value: unknown) => typeof value === "string";
const TEXT: Kind = ["a string", isText];
const FLAG: Kind = ["true or false", (value) => typeof value === "boolean"];
const FUNCTION: Kind = ["a function", (value) => typeof value === "function"];
const MS: Kind = [
  "a finite number of milliseconds",
  (value) => typeof value === "number" && Math.abs(value) <= Number.MAX_SAFE_INTEGER,
];
const KINDS: Record<Option, Kind> = {
  ttlMs: MS,
  waitMs: MS,
  releaseOnDisconnect: FLAG,
  signal: ["an AbortSignal", (value) => "throwIfAborted" in Object(value)],
  onQueued: FUNCTION,
  onError: FUNCTION,
  owner: TEXT,
  note: TEXT,
  mode: ['"exclusive", "shared" or "semaphore"', (value) => Object.hasOwn(MODES, String(value))],
  limit: ["a whole number", (value) => typeof value === "number" && value >>> 0 === value],
  extraNames: ["an array of strings", (value) => Array.isArray(value) && [...value].every(isText)],
  reentryKey: TEXT,
  guard: FLAG,
  unfair: FLAG,
  maxHoldMs: MS,
  minHoldMs: MS,
  lockDelayMs: MS,
};
const LOCK_OPTIONS = Object.keys(KINDS).filter((key) => key !== "onError") as Option[];
const CAMPAIGN_OPTIONS: Option[] = [
  "ttlMs",
  "waitMs",
  "releaseOnDisconnect",
  "signal",
  "onQueued",
  "owner",
];

export function lockRequest(name: string, options: LockOptions, partitions = 0): Request {
  checkName(name);
  checkOptions(options, LOCK_OPTIONS);
  return request(options, undefined, {
    name,
    ttl: toDuration(options.ttlMs),
    wait: undefined,
    requestId: randomUUID(),
    releaseOnDisconnect: options.releaseOnDisconnect ?? false,
    note: options.note ?? "",
    mode: MODES[options.mode ?? "exclusive"],
    limit: options.limit ?? 0,
    extraNames: options.extraNames?.slice() ?? [],
    reentryKey: options.reentryKey ?? "",
    maxHold: toDuration(options.maxHoldMs),
    minHold: toDuration(options.minHoldMs),
    lockDelay: toDuration(options.lockDelayMs),
    guard: options.guard ?? false,
    unfair: options.unfair ?? false,
    partitions,
  });
}

export function campaignRequest(
  name: string,
  value: string | Uint8Array,
  options: CampaignOptions,
): Request {
  checkName(name);
  checkOptions(options, CAMPAIGN_OPTIONS);
  return request(options, {
    name,
    value: bytesOf(value),
    ttl: toDuration(options.ttlMs),
    wait: undefined,
    requestId: randomUUID(),
    releaseOnDisconnect: options.releaseOnDisconnect ?? false,
  });
}

export function newDurations(durations: Durations): Omit<ExtendRequest, "handle"> {
  checkOptions(durations, ["ttlMs", "minHoldMs"]);
  return { ttl: toDuration(durations.ttlMs), minHold: toDuration(durations.minHoldMs) };
}

export function bytesOf(value: string | Uint8Array): Uint8Array {
  if (isText(value) || isUint8Array(value)) return Buffer.from(value);
  throw new TypeError("the value must be a string or a Uint8Array; options come third");
}

export function checkName(name: string): void {
  if (!isText(name)) throw new TypeError("name must be a string");
}

export function checkMs(key: string, value: number): void {
  const [description, fits] = MS;
  if (!fits(value)) throw new TypeError(`${key} must be ${description}`);
}

/** Checks what plain JavaScript can get wrong: an ignored option would grant less than was asked. */
export function checkOptions(options: Options, known: Option[]): void {
  if (Object.prototype.toString.call(options) !== "[object Object]") {
    throw new TypeError(`the options must be an object, with any of ${known.join(", ")}`);
  }
  for (const key in options) {
    if (!known.includes(key as Option)) {
      throw new TypeError(`unknown option "${key}"; choose from ${known.join(", ")}`);
    }
  }
  for (const key of known) {
    const value = options[key];
    if (value === undefined) continue;
    const [description, fits] = KINDS[key];
    // A duration of null could mean none, or no limit.
    if (value === null ? KINDS[key] === MS : !fits(value)) {
      throw new TypeError(`${key} must be ${description}`);
    }
  }
}

function request(options: CampaignOptions, campaign?: Candidate, lock?: LockRequest): Request {
  const { waitMs, signal, onQueued } = options;
  return {
    lock,
    campaign,
    owner: ownerOf(options.owner),
    waitMs,
    signal,
    // Or it would see the AsyncLocalStorage of whichever call opened the stream.
    onQueued: onQueued && AsyncResource.bind(onQueued),
  };
}
