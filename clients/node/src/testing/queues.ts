import { now, toDuration, toMs } from "../clock.js";
import type { Leader } from "../generated/sidelock/v1/election.js";
import { type ExtendRequest, LockRequest, type Queued } from "../generated/sidelock/v1/lock.js";
import type { Validity } from "../generated/sidelock/v1/session.js";
import { Timer } from "../timer.js";
import { Code } from "../transport/status.js";
import { invalid, lost, Refusal } from "./rules.js";
import { busy, type Claim, FAKE_ID, type Tell, Ticket } from "./ticket.js";

/** Longer than any test or breakpoint, so nothing needs renewing. */
const VALIDITY_MS = 24 * 3_600_000;
/** Lets the word of a `max_hold` reach the holder before its own timer calls that an expiry. */
const HEAD_START_MS = 20;
/** The losses in which a hold's etcd key has gone, so nothing keeps its names taken. */
const REMOVALS = ["key_removed", "lease_gone", "restored"];

/** The fake's locks and its clock. Use it only inside `change`. */
export class Queues {
  /** Called after each change. */
  readonly watchers = new Set<() => void>();
  isUnavailable = false;
  readonly #tickets = new Set<Ticket>();
  readonly #queues = new Map<string, Ticket[]>();
  readonly #timer = new Timer(() => this.change(() => Infinity));
  #time = now();
  #advancedMs = 0;
  /** As large as a real token, so that a test shows a column or a type that is too narrow. */
  #lastToken = 1_900_000_000_000_000;

  constructor() {
    this.#timer.keepAlive(false);
  }

  /** Runs `act`, with all that is due done before and after it. */
  change<T>(act: () => T): T {
    this.#catchUp();
    const result = act();
    this.#timer.wakeBy(this.#catchUp() - this.#advancedMs);
    for (const watcher of this.watchers) watcher();
    return result;
  }

  get time(): number {
    return this.#time;
  }

  advance(ms: number): void {
    this.#advancedMs += ms;
  }

  checkAvailable(): void {
    if (!this.isUnavailable) return;
    const message = "the fake sidecar is set to be unavailable";
    throw new Refusal(Code.UNAVAILABLE, "STORE_UNAVAILABLE", message);
  }

  lock(request: LockRequest, owner: string, value: Uint8Array | undefined, tell: Tell): Claim {
    const earlier = this.claimOfRequest(request.requestId);
    if (earlier?.ticket.state === "held") return this.resume(earlier.handle, tell);
    const outer = request.reentryKey && [...this.#tickets].find((it) => it.isReenteredBy(request));
    if (outer) return this.resume(outer.claim(request, () => {}).handle, tell);
    const claim = this.#add(request, owner, value).claim(request, tell);
    if (request.wait) claim.due = this.#time + toMs(request.wait);
    const queued = this.#blocker(claim.ticket);
    if (!queued) this.#grant(claim.ticket);
    else if (claim.due > this.#time) tell({ queued });
    return claim;
  }

  resume(handle: string, tell: Tell): Claim {
    const claim = this.liveClaim(handle);
    claim.tell?.({ lost: lost("detached") });
    claim.tell = tell;
    this.#tellGranted(claim);
    return claim;
  }

  extend({ handle, ttl, minHold }: ExtendRequest): Validity {
    const { ticket } = this.liveClaim(handle);
    if (ticket.value) {
      const problem = "belongs to a candidate, whose ttl is part of its key";
      throw invalid("handle", `${problem}; campaign again with another`);
    }
    if (ticket.request.unfair && toMs(minHold)) {
      throw invalid("min_hold", "cannot be given to an unfair hold; take the lock fairly");
    }
    if (ttl) ticket.ttlMs = toMs(ttl);
    if (minHold) ticket.minHoldEnd = this.#time + toMs(minHold);
    return this.#validity(ticket);
  }

  /** Says whether there was a live hold. */
  release(claim: Claim | undefined, isUnused: boolean): boolean {
    if (!claim?.ticket.claims.delete(claim)) return false;
    const { ticket } = claim;
    const wasHeld = ticket.state === "held";
    if (isUnused && !ticket.request.reentryKey) ticket.minHoldEnd = 0;
    if (ticket.claims.size === 0) ticket.state = "over";
    return wasHeld;
  }

  /** Nobody renews it any more. */
  hangUp(claim: Claim): void {
    const { ticket, request } = claim;
    claim.tell = undefined;
    if (ticket.state === "waiting") this.release(claim, true);
    else claim.due = this.#time + (request.releaseOnDisconnect ? 0 : ticket.ttlMs);
  }

  lose(ticket: Ticket, cause: string): void {
    for (const claim of ticket.claims) {
      claim.tell?.({ lost: lost(cause) });
      claim.tell = undefined;
      claim.due = Math.min(claim.due, this.#time + ticket.ttlMs);
    }
    if (cause === "recalled") {
      // The names stay taken until the holder has stopped.
      ticket.state = "recalled";
      ticket.minHoldEnd = 0;
      return;
    }
    this.#end(ticket);
    if (REMOVALS.includes(cause)) this.#remove(ticket);
  }

  addRival(name: string): void {
    this.#add(LockRequest.create({ name }), "", undefined).state = "rival";
  }

  removeRivals(name: string): void {
    for (const ticket of this.#queue(name)) if (ticket.state === "rival") ticket.state = "over";
  }

  holders(name: string): Ticket[] {
    return this.#queue(name).filter(({ state }) => state === "held");
  }

  leader(name: string): Leader | undefined {
    const [first] = this.#queue(name);
    const value = first && (first.value ?? Buffer.from(first.request.note));
    return first && { value, fencingToken: first.token, sidecar: FAKE_ID };
  }

  claimOfHandle(handle: string): Claim | undefined {
    return this.#findClaim((claim) => claim.handle === handle);
  }

  claimOfRequest(id: string): Claim | undefined {
    return id ? this.#findClaim(({ request }) => request.requestId === id) : undefined;
  }

  liveClaim(handle: string): Claim {
    const claim = this.claimOfHandle(handle);
    if (claim?.ticket.state === "held") return claim;
    throw lost(claim?.ticket.state === "recalled" ? "recalled" : "ended");
  }

  /** A validity outlasts the fake, so every holder has to be told. */
  close(): void {
    for (const ticket of this.#tickets) if (ticket.state === "held") this.lose(ticket, "ended");
    this.isUnavailable = true;
    this.#tickets.clear();
  }

  /** Does all that is due, each at its own time. Returns when the next thing is. */
  #catchUp(): number {
    for (const target = now() + this.#advancedMs; ; ) {
      let next: Ticket | undefined;
      let due = Infinity;
      for (const ticket of this.#tickets) {
        if (ticket.due < due) [next, due] = [ticket, ticket.due];
      }
      this.#time = Math.max(this.#time, Math.min(due, target));
      if (!next || due > target) return due;
      this.#timeOut(next);
    }
  }

  #timeOut(ticket: Ticket): void {
    const blocker = ticket.state === "waiting" && this.#blocker(ticket);
    if (blocker || ticket.state === "over") {
      for (const { tell } of ticket.claims) if (blocker) tell?.({ error: busy(blocker) });
      ticket.claims.clear();
      this.#remove(ticket);
    } else if (ticket.maxHoldEnd <= this.#time) {
      this.lose(ticket, "max_hold");
    } else {
      for (const claim of ticket.claims) if (claim.due <= this.#time) ticket.claims.delete(claim);
      if (ticket.claims.size === 0) this.#end(ticket);
    }
  }

  /** For a hold that ends without an unlock. */
  #end(ticket: Ticket): void {
    ticket.claims.clear();
    ticket.state = "over";
    ticket.lockDelayEnd = this.#time + toMs(ticket.request.lockDelay);
  }

  #grant(ticket: Ticket): void {
    const { maxHold, minHold } = ticket.request;
    ticket.state = "held";
    ticket.minHoldEnd = this.#time + toMs(minHold);
    if (maxHold) ticket.maxHoldEnd = this.#time + toMs(maxHold);
    for (const claim of ticket.claims) this.#tellGranted(claim);
  }

  #tellGranted(claim: Claim): void {
    const { ticket, handle, request } = claim;
    const keys = ticket.names.map((name) => `${FAKE_ID}/${name}/${ticket.token}`);
    const grant = {
      handle,
      fencingToken: ticket.token,
      validFor: toDuration(Math.min(ticket.ttlMs, ticket.maxHoldEnd - this.#time)),
      expireTime: undefined,
      guard: request.guard ? { keys, createRevision: ticket.token } : undefined,
    };
    claim.due = Infinity;
    claim.tell?.({ granted: { grant, validity: this.#validity(ticket) } });
  }

  /** Counted from now. The session dates it. */
  #validity({ maxHoldEnd }: Ticket): Validity {
    const ms = Math.min(maxHoldEnd - this.#time + HEAD_START_MS, VALIDITY_MS);
    return { seq: 0, validFor: toDuration(ms) };
  }

  #blocker(ticket: Ticket): Queued | undefined {
    for (const name of ticket.names) {
      const queue = this.#queue(name);
      const blocker = ticket.blockerAmong(name, queue.slice(0, queue.indexOf(ticket)));
      if (blocker) return blocker;
    }
    return undefined;
  }

  #add(request: LockRequest, owner: string, value: Uint8Array | undefined): Ticket {
    const ticket = new Ticket(request, ++this.#lastToken, owner, value);
    this.#tickets.add(ticket);
    for (const name of ticket.names) this.#queues.set(name, [...this.#queue(name), ticket]);
    return ticket;
  }

  /** Only this lets a waiter through. */
  #remove(ticket: Ticket): void {
    this.#tickets.delete(ticket);
    for (const name of ticket.names) {
      const queue = this.#queue(name).filter((other) => other !== ticket);
      if (queue.length > 0) this.#queues.set(name, queue);
      else this.#queues.delete(name);
    }
    for (const next of ticket.names.flatMap((name) => this.#queue(name))) {
      if (next.state === "waiting" && !this.#blocker(next)) this.#grant(next);
    }
  }

  #findClaim(fits: (claim: Claim) => boolean): Claim | undefined {
    for (const { claims } of this.#tickets)
      for (const claim of claims) if (fits(claim)) return claim;
    return undefined;
  }

  #queue(name: string): Ticket[] {
    return this.#queues.get(name) ?? [];
  }
}
