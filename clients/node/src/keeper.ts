import { LostError, UnavailableError } from "./errors.js";
import type { Grant } from "./generated/sidelock/v1/lock.js";
import type { Calls } from "./requests.js";
import { GRACE_MS, PATIENCE_MS, SHORT_PATIENCE_MS, type Sidecar } from "./sidecar.js";
import type { CampaignOptions, Guard, Hold } from "./types.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Waits for a grant, follows its renewals, and takes it over whenever a stream breaks. */
export class Keeper implements Hold {
  fencingToken = 0;
  guard: Guard | undefined;

  readonly #sidecar: Sidecar;
  readonly #calls: Calls;
  readonly #line = new AbortController();
  readonly #loss = new AbortController();
  #granted = { resolve: () => {}, reject: (_: unknown) => {} };
  #handle: string | undefined;
  #due: number | undefined;
  /** Before the grant, when to give up on the sidecar. After it, when validity ends. */
  #deadline = Infinity;
  #timer: NodeJS.Timeout | undefined;
  #outage: unknown;
  #ended = false;
  #abandoned = false;
  #unlocking: Promise<void> | undefined;

  constructor(sidecar: Sidecar, calls: Calls) {
    this.#sidecar = sidecar;
    this.#calls = calls;
  }

  async acquire({ waitMs, signal }: CampaignOptions): Promise<this> {
    signal?.throwIfAborted();
    if (waitMs !== undefined) {
      this.#due = performance.now() + waitMs;
      this.#endAt(performance.now() + Math.max(waitMs + GRACE_MS, SHORT_PATIENCE_MS));
    }
    const cancel = () => this.#abandon(signal?.reason);
    signal?.addEventListener("abort", cancel);
    try {
      await new Promise<void>((resolve, reject) => {
        this.#granted = { resolve, reject };
        void this.#follow();
      });
      return this;
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  get signal(): AbortSignal {
    return this.#loss.signal;
  }

  check(): void {
    this.liveHandle();
  }

  liveHandle(): string {
    if (this.#hasEnded() || this.#handle === undefined) {
      throw this.signal.reason ?? new LostError("the hold was unlocked");
    }
    return this.#handle;
  }

  unlock(): Promise<void> {
    this.#unlocking ??= this.#release();
    return this.#unlocking;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock();
  }

  async #release(): Promise<void> {
    const lost = this.#hasEnded();
    this.#ended = true;
    clearTimeout(this.#timer);
    let attempts = 0;
    const request = () => {
      attempts++;
      return { handle: this.#handle ?? "" };
    };
    try {
      const { wasHeld } = await this.#calls.release(request, lost ? GRACE_MS : SHORT_PATIENCE_MS);
      // On a retry, it may be the earlier attempt that freed the lock.
      if (!wasHeld && attempts === 1) this.#loss.abort(new LostError("the hold had already ended"));
    } catch (error) {
      // Rejecting would look like "never got the lock" to the caller, whose work is done.
      if (!lost) process.emitWarning(`a sidelock lock stays taken until its ttl ends: ${error}`);
    }
    // Hanging up first would count as a disconnect, and start a lock delay.
    this.#line.abort();
    this.signal.throwIfAborted();
  }

  async #follow(): Promise<void> {
    while (!this.#hasEnded()) {
      try {
        for await (const event of this.#open()) this.#accept(event.granted ?? event.renewed);
        this.#end(new LostError("the hold had already ended"));
      } catch (error) {
        if (this.#ended) break;
        if (this.#deadline === Infinity) this.#endAt(performance.now() + PATIENCE_MS);
        this.#outage = error;
        if (!(await this.#sidecar.pauseAfter(error))) this.#end(error);
      }
    }
    // If this fails, the sidecar frees the ticket on the disconnect or after its ttl.
    if (this.#abandoned) await this.#withdraw().catch(() => {});
  }

  #open() {
    if (this.#handle !== undefined) return this.#calls.resume(this.#handle, this.#line.signal);
    const waitMs = this.#due === undefined ? undefined : Math.max(this.#due - performance.now(), 0);
    return this.#calls.ask(waitMs, false, this.#line.signal);
  }

  #accept(grant: Grant | undefined): void {
    // A late renewal must not revive a hold whose timer has yet to run.
    if (this.#hasEnded()) return;
    this.#outage = undefined;
    const until = validUntil(grant);
    if (grant && until > performance.now()) {
      this.#endAt(until);
      if (this.#handle !== undefined) return;
      this.#handle = grant.handle;
      this.fencingToken = grant.fencingToken;
      this.guard = grant.guard;
      this.#granted.resolve();
    } else if (this.#handle === undefined && this.#due === undefined) {
      // Queued. Or a grant went stale in a buffer, and a renewal or an error follows.
      this.#endAt(Infinity);
    }
  }

  #abandon(reason: unknown): void {
    if (this.#handle !== undefined || this.#ended) return;
    this.#abandoned = true;
    this.#end(reason);
  }

  /** Frees a grant that crossed a cancellation, which would otherwise stay for its ttl. */
  async #withdraw(): Promise<void> {
    for await (const { granted } of this.#calls.ask(
      0,
      true,
      AbortSignal.timeout(SHORT_PATIENCE_MS),
    )) {
      if (granted) await this.#calls.release(() => ({ handle: granted.handle }), SHORT_PATIENCE_MS);
    }
  }

  #endAt(deadline: number): void {
    this.#deadline = deadline;
    this.#watchDeadline();
  }

  #watchDeadline(): void {
    clearTimeout(this.#timer);
    const delay = Math.max(1, Math.min(this.#deadline - performance.now(), LONGEST_TIMER_MS));
    this.#timer = setTimeout(() => this.#hasEnded() || this.#watchDeadline(), delay);
  }

  #hasEnded(): boolean {
    if (!this.#ended && performance.now() >= this.#deadline) {
      this.#abandon(this.#outage ?? new UnavailableError("the sidecar did not answer in time"));
      this.#end(new LostError("the hold's validity ran out"));
    }
    return this.#ended;
  }

  #end(reason: unknown): void {
    if (this.#ended) return;
    this.#ended = true;
    clearTimeout(this.#timer);
    if (this.#handle === undefined) this.#granted.reject(reason);
    else this.#loss.abort(reason instanceof LostError ? reason : new LostError(String(reason)));
    this.#line.abort();
  }
}

/** When a grant runs out. `validFor` caps that in case the wall clock was set back. */
function validUntil({ expireTime, validFor }: Partial<Grant> = {}): number {
  if (!expireTime || !validFor) return 0;
  // In this order, a pause between the clocks only shortens the hold. `Date.now()` rounds down.
  const now = performance.now();
  const left = expireTime.getTime() - Date.now() - 1;
  return now + Math.min(left, validFor.seconds * 1000 + validFor.nanos / 1e6);
}
