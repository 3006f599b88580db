import { randomUUID } from "node:crypto";
import { toMs } from "../clock.js";
import { type LockRequest, Mode, Queued } from "../generated/sidelock/v1/lock.js";
import type { Event } from "../generated/sidelock/v1/session.js";
import { Code } from "../transport/status.js";
import { invalid, Refusal } from "./rules.js";

export const FAKE_ID = "fake";

const DEFAULT_TTL_MS = 10_000;
const MAX_REENTRIES = 1_000;

export type Tell = (event: Omit<Event, "id">) => void;

/** One call's share of a ticket. A re-entered hold has several. */
export interface Claim {
  readonly ticket: Ticket;
  readonly handle: string;
  readonly request: LockRequest;
  /** Set while a session renews it. */
  tell: Tell | undefined;
  /** When its wait ends, or its ttl once nobody renews it. */
  due: number;
}

/** A place in the queues of some names. Its times are those of the fake's clock. */
export class Ticket {
  readonly names: string[];
  readonly claims = new Set<Claim>();
  /** A rival stays until it is freed. A ticket that is over only keeps its names taken. */
  state: "waiting" | "held" | "recalled" | "over" | "rival" = "waiting";
  ttlMs: number;
  maxHoldEnd = Infinity;
  minHoldEnd = 0;
  lockDelayEnd = 0;
  /** The partitions of a group's worker. */
  share: number[] = [];

  constructor(
    readonly request: LockRequest,
    readonly token: number,
    readonly owner: string,
    /** A candidate's. */
    public value: Uint8Array | undefined,
  ) {
    this.names = [request.name, ...request.extraNames];
    this.ttlMs = ttlOf(request);
  }

  /** When the clock next changes it. */
  get due(): number {
    if (this.state === "over") return Math.max(this.minHoldEnd, this.lockDelayEnd);
    let due = this.maxHoldEnd;
    for (const claim of this.claims) due = Math.min(due, claim.due);
    return due;
  }

  claim(request: LockRequest, tell: Tell): Claim {
    const claim = { ticket: this, handle: randomUUID(), request, tell, due: Infinity };
    this.claims.add(claim);
    return claim;
  }

  /** Who keeps it from the name, given the tickets ahead of it there. */
  blockerAmong(name: string, ahead: Ticket[]): Queued | undefined {
    const { mode, limit } = this.request;
    const hasRoom = mode === Mode.MODE_SHARED || ahead.length < limit;
    if (ahead.length === 0 || (hasRoom && ahead.every((it) => it.hasModeOf(this.request)))) return;
    const other = ahead.find(({ request }) => limit && request.limit && request.limit !== limit);
    return Queued.create({
      name,
      ahead: ahead.length,
      holder: FAKE_ID,
      holderNote: ahead[0].request.note,
      holderOwner: ahead[0].owner,
      otherLimit: other?.request.limit,
    });
  }

  /** Whether the request re-enters this hold. Throws if it could only wait for it. */
  isReenteredBy(request: LockRequest): boolean {
    const { reentryKey, name, extraNames, mode } = request;
    if (this.state !== "held" || !reentryKey || reentryKey !== this.request.reentryKey)
      return false;
    const common = [name, ...extraNames].filter((it) => this.names.includes(it));
    const hasSameNames = common.length === this.names.length && common.length > extraNames.length;
    if (hasSameNames && this.hasModeOf(request) && ttlOf(request) === ttlOf(this.request)) {
      this.#checkReentry(request);
      return true;
    }
    const canShare = this.hasModeOf(request) && (mode === Mode.MODE_SHARED || request.limit > 1);
    if (common.length === 0 || canShare) return false;
    throw invalid(
      "reentry_key",
      `is that of a hold on ${JSON.stringify(common[0])} with another ttl, mode or set of names, ` +
        "so this call would wait for itself; ask for the same, or unlock first",
    );
  }

  hasModeOf({ mode, limit }: LockRequest): boolean {
    const { request } = this;
    return (
      (request.mode || Mode.MODE_EXCLUSIVE) === (mode || Mode.MODE_EXCLUSIVE) &&
      request.limit === limit
    );
  }

  #checkReentry(asked: LockRequest): void {
    const held = this.request;
    const unmet = {
      max_hold: asked.maxHold && toMs(asked.maxHold) !== toMs(held.maxHold),
      min_hold: toMs(asked.minHold) > toMs(held.minHold),
      lock_delay: toMs(asked.lockDelay) > toMs(held.lockDelay),
      guard: asked.guard && !held.guard,
    };
    for (const [field, isUnmet] of Object.entries(unmet)) {
      const problem = "asks for what the hold being re-entered does not have";
      if (isUnmet) throw invalid(field, `${problem}; set it on the outer call`);
    }
    if (this.claims.size >= MAX_REENTRIES) {
      const message = `the hold already has ${MAX_REENTRIES} handles; unlock some`;
      throw new Refusal(Code.RESOURCE_EXHAUSTED, "MAX_REENTRIES", message);
    }
  }
}

export function busy({ name, holderNote }: Queued): Refusal {
  const note = holderNote && ` (${JSON.stringify(holderNote)})`;
  const message = `${JSON.stringify(name)} is held by "${FAKE_ID}"${note}`;
  return new Refusal(Code.ABORTED, "LOCK_BUSY", `${message}; wait longer or try again later`);
}

function ttlOf({ ttl }: LockRequest): number {
  return toMs(ttl) || DEFAULT_TTL_MS;
}
