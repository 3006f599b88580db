import { GRACE_MS, PUNCTUAL_MS, Timer } from "./alarm.js";
import { LostError, type SidelockError, UnavailableError } from "./errors.js";
import {
  type Grant,
  type HoldResponse,
  LockServiceService as locks,
} from "./generated/sidelock/v1/lock.js";
import { type Calls, newDurations } from "./requests.js";
import { afterPause, type Line, type Listener, type Sidecar } from "./sidecar.js";
import { checkOnRead } from "./signal.js";
import type { Durations, Guard, Hold } from "./types.js";
import { uptime } from "./uptime.js";
import type { Validity } from "./validity.js";

/** After a pause, how long the renewals that arrived meanwhile may take to be read. */
const CATCH_UP_MS = 500;
/** Timers stand still while the machine is suspended, so none runs longer than this. */
const LONGEST_WATCH_MS = 1_000;

/** Follows a grant's renewals, and takes it over whenever a stream breaks. */
export class Keeper implements Hold {
  readonly fencingToken: number;
  readonly guard: Guard | undefined;

  readonly #sidecar: Sidecar;
  readonly #calls: Calls;
  readonly #handle: string;
  readonly #validity: Validity;
  readonly #timer = new Timer(() => this.#watch());
  /** Timers run before sockets are read, and an immediate after. */
  readonly #lastChance = new Timer(() => setImmediate(() => this.#expireIfOverdue()));
  readonly #onClose = () => this.#lose(new LostError("the client was closed", { cause: "closed" }));
  #line: Line<HoldResponse>;
  #cancelResume: (() => void) | undefined;
  #cancelKeepAlive: (() => void) | undefined;
  #isLive = true;
  /** When the event loop was last seen to run. */
  #awakeAt = 0;
  #loss: LostError | undefined;
  /** Made on demand, as it is costly. */
  #controller: AbortController | undefined;
  #unlocking: Promise<void> | undefined;

  constructor(
    sidecar: Sidecar,
    calls: Calls,
    line: Line<HoldResponse>,
    grant: Grant,
    validity: Validity,
  ) {
    this.fencingToken = grant.fencingToken;
    this.guard = grant.guard;
    this.#sidecar = sidecar;
    this.#calls = calls;
    this.#handle = grant.handle;
    this.#validity = validity;
    this.#line = line;
    line.listener = this.#listener();
    this.#watch();
    sidecar.onClose.add(this.#onClose);
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      checkOnRead(this.#controller.signal, () => this.#settle());
    }
    if (this.#loss) this.#controller.abort(this.#loss);
    return this.#controller.signal;
  }

  check(): void {
    this.liveHandle();
  }

  liveHandle(): string {
    this.#settle();
    if (!this.#isLive) throw this.#loss ?? new LostError("the hold was unlocked");
    return this.#handle;
  }

  async extend(durations: Durations): Promise<void> {
    const change = newDurations(durations);
    let asked = 0;
    const { grant } = await this.#sidecar.call(locks.extend, () => {
      asked = uptime();
      return { ...change, handle: this.liveHandle() };
    });
    if (!grant || !this.#isLive) return this.check();
    this.#validity.answered(grant, asked);
    this.#moveTimer();
  }

  unlock(): Promise<void> {
    this.#unlocking ??= this.#release();
    return this.#unlocking;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unlock();
  }

  async #release(): Promise<void> {
    // Renewals may be waiting unread behind blocking work, so the sidecar has the last word.
    const doubt = this.#isLive && this.#validity.isOverdue ? this.#expiry() : undefined;
    const limitMs = Math.min(this.#sidecar.shortPatienceMs, this.#loss ? GRACE_MS : Infinity);
    this.#stop();
    let attempts = 0;
    const request = () => {
      attempts++;
      return { handle: this.#handle };
    };
    try {
      const release = this.#sidecar.call(this.#calls.release, request, {
        limitMs,
        outlastsClose: true,
      });
      this.#sidecar.cleanUp(release);
      const { wasHeld } = await release;
      // On a retry, it may be the earlier attempt that freed the lock.
      if (!wasHeld && (doubt || attempts === 1)) this.#tell(doubt ?? ended());
    } catch (error) {
      if (doubt) this.#tell(doubt);
      // Rejecting would look like "never got the lock" to the caller, whose work is done.
      if (!this.#loss)
        process.emitWarning(`a sidelock lock stays taken until its ttl ends: ${error}`);
    }
    // Hanging up first would count as a disconnect, and start a lock delay.
    this.#line.hangUp();
    if (this.#loss) throw this.#loss;
  }

  #listener(): Listener<HoldResponse> {
    const asked = uptime();
    return {
      onMessage: ({ granted, renewed }) => {
        if (!this.#isLive) return;
        if (granted) this.#validity.answered(granted, asked);
        if (renewed && this.#validity.renewed(renewed) === "doubtful") this.#askAgain();
        this.#moveTimer();
      },
      onEnd: (error) => {
        if (this.#isLive) this.#recover(error ?? ended());
      },
    };
  }

  #recover(error: SidelockError): void {
    if (error instanceof UnavailableError) {
      this.#cancelResume = afterPause(() => {
        this.#expireIfOverdue(); // Nothing more can be in a buffer.
        if (this.#isLive) this.#line = this.#calls.resume(this.#handle, this.#listener());
      });
    } else {
      this.#lose(error instanceof LostError ? error : new LostError(String(error)));
    }
  }

  /** Settles a doubt about the sidecar's clock. A failure shows on the stream as well. */
  #askAgain(): void {
    const asked = uptime();
    const request = { handle: this.#handle };
    this.#cancelKeepAlive ??= this.#sidecar.once(locks.keepAlive, request, (_, reply) => {
      this.#cancelKeepAlive = undefined;
      if (reply?.grant) this.#validity.answered(reply.grant, asked);
      this.#moveTimer();
    });
  }

  #moveTimer(): void {
    if (this.#validity.isOverdue) return;
    this.#lastChance.stop();
    this.#watch();
  }

  #watch(): void {
    const now = uptime();
    const leftMs = this.#validity.deadline - now;
    if (leftMs <= 0) {
      this.#lastChance.setAt(now + Math.min(-leftMs, CATCH_UP_MS));
      return;
    }
    this.#awakeAt = now;
    // One look just before the deadline shows whether renewals could be read until then.
    const stepMs = leftMs > PUNCTUAL_MS ? leftMs - PUNCTUAL_MS : leftMs;
    this.#timer.setAt(now + Math.min(stepMs, LONGEST_WATCH_MS));
  }

  /** For a synchronous check. It cannot read the renewals that may be waiting, so it asks. */
  #settle(): void {
    if (!this.#isLive || !this.#validity.isOverdue) return;
    const asked = uptime();
    if (asked - this.#awakeAt > 2 * PUNCTUAL_MS) {
      const request = { handle: this.#handle };
      const grant = this.#sidecar.onceBlocking(locks.keepAlive, request, CATCH_UP_MS)?.grant;
      if (grant) this.#validity.answered(grant, asked);
      this.#moveTimer();
    }
    this.#expireIfOverdue();
  }

  #expireIfOverdue(): void {
    if (this.#isLive && this.#validity.isOverdue) this.#lose(this.#expiry());
  }

  #expiry(): LostError {
    const wasBlocked = uptime() - this.#validity.deadline > 2 * PUNCTUAL_MS;
    const circumstance = wasBlocked
      ? " while the event loop was blocked or the process paused"
      : "";
    return new LostError(`the hold's validity ran out${circumstance}`, { cause: "expired" });
  }

  #lose(loss: LostError): void {
    if (!this.#isLive) return;
    this.#stop();
    this.#line.hangUp();
    this.#tell(loss);
  }

  #tell(loss: LostError): void {
    this.#loss ??= loss;
    this.#controller?.abort(this.#loss);
  }

  #stop(): void {
    this.#isLive = false;
    this.#timer.stop();
    this.#lastChance.stop();
    this.#cancelResume?.();
    this.#cancelKeepAlive?.();
    this.#sidecar.onClose.delete(this.#onClose);
  }
}

const ended = () => new LostError("the hold had already ended");
