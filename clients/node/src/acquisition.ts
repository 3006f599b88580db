import { Alarm, GRACE_MS } from "./alarm.js";
import { LostError, type SidelockError, UnavailableError } from "./errors.js";
import {
  type Grant,
  type HoldResponse,
  LockServiceService as locks,
  type Queued,
} from "./generated/sidelock/v1/lock.js";
import { Keeper } from "./keeper.js";
import { type Calls, newDurations } from "./requests.js";
import {
  ANSWER_LIMIT_MS,
  afterPause,
  clientClosed,
  type Line,
  type Listener,
  noAnswer,
  type Sidecar,
} from "./sidecar.js";
import type { LockOptions } from "./types.js";
import { uptime } from "./uptime.js";
import { isPrompt, Validity } from "./validity.js";

/** Waits for a live grant. However that fails, no ticket is left being renewed. */
export function acquire(sidecar: Sidecar, calls: Calls, options: LockOptions): Promise<Keeper> {
  return new Promise((resolve, reject) => {
    options.signal?.throwIfAborted();
    if (sidecar.isClosed) throw clientClosed();
    new Acquisition(sidecar, calls, { ...options }, { resolve, reject }).start();
  });
}

interface Outcome {
  resolve(keeper: Keeper): void;
  reject(reason: unknown): void;
}

/** A call from its start until the app has the grant. */
class Acquisition implements Listener<HoldResponse> {
  #line!: Line<HoldResponse>;
  #asked = 0;
  /** When `waitMs` ends. */
  #due: number | undefined;
  #isQueued = false;
  #isOver = false;
  #outage: SidelockError | undefined;
  #grant: Grant | undefined;
  /** Cancels the pause or the KeepAlive that is under way. */
  #stopStep = () => {};

  readonly #onSilence = () => this.#abandon(this.#outage ?? noAnswer());
  readonly #onAbort = () => this.#abandon(this.options.signal?.reason);
  readonly #onClose = () => this.#abandon(clientClosed());
  readonly #giveUp = new Alarm(this.#onSilence);

  constructor(
    private readonly sidecar: Sidecar,
    private readonly calls: Calls,
    private readonly options: LockOptions,
    private readonly outcome: Outcome,
  ) {}

  start(): void {
    const { waitMs, signal } = this.options;
    if (waitMs !== undefined) this.#due = uptime() + waitMs;
    // First, because it throws if the request cannot be encoded.
    this.#attempt();
    const { patienceMs, shortPatienceMs } = this.sidecar;
    this.#giveUp.set(
      waitMs === undefined ? patienceMs : Math.max(waitMs + GRACE_MS, shortPatienceMs),
    );
    this.sidecar.onClose.add(this.#onClose);
    signal?.addEventListener("abort", this.#onAbort);
  }

  onMessage({ queued, granted }: HoldResponse): void {
    this.#outage = undefined;
    if (queued) this.#queue(queued);
    if (!granted) return;
    this.#grant = granted;
    const validity = new Validity();
    validity.answered(granted, this.#asked);
    if (isPrompt(granted, this.#asked)) this.#succeed(granted, validity);
    else this.#confirm(granted, validity);
  }

  onEnd(error: SidelockError = new LostError("the hold had already ended")): void {
    if (error instanceof UnavailableError) {
      this.#stopStep();
      this.#outage = error;
      if (this.#isQueued && this.#due === undefined) this.#giveUp.set(this.sidecar.patienceMs);
      this.#isQueued = false;
      this.sidecar.waiters.unwatch(this.#onSilence);
      // A KeepAlive can fail while the stream is open, and the retry must not trip over that.
      this.#line.hangUp();
      this.#stopStep = afterPause(() => this.#attempt());
    } else if (this.#grant) {
      this.#abandon(error);
    } else {
      this.#finish();
      this.outcome.reject(error);
    }
  }

  #attempt(): void {
    this.#asked = uptime();
    const waitMs = this.#due === undefined ? undefined : Math.max(this.#due - this.#asked, 0);
    this.#line = this.calls.ask(waitMs, false, this);
  }

  #queue(queued: Queued): void {
    this.#isQueued = true;
    if (this.#due === undefined) {
      this.#giveUp.stop();
      this.sidecar.waiters.watch(this.#onSilence);
    }
    const { onQueued } = this.options;
    this.options.onQueued = undefined;
    try {
      Promise.resolve(onQueued?.(queued)).catch((error) => {
        if (this.#isOver) process.emitWarning(`onQueued failed after the wait had ended: ${error}`);
        else this.#abandon(error);
      });
    } catch (error) {
      this.#abandon(error);
    }
  }

  /** A grant that took long may have been sent at any time since the request. Asking again tells. */
  #confirm(grant: Grant, validity: Validity): void {
    const asked = uptime();
    this.#stopStep = this.sidecar.once(
      locks.keepAlive,
      { handle: grant.handle },
      (error, reply) => {
        if (error) return this.onEnd(error);
        if (reply.grant) validity.answered(reply.grant, asked);
        if (validity.isOverdue) this.#confirm(grant, validity);
        else this.#succeed(grant, validity);
      },
    );
  }

  #succeed(grant: Grant, validity: Validity): void {
    this.#finish();
    this.outcome.resolve(new Keeper(this.sidecar, this.calls, this.#line, grant, validity));
  }

  #abandon(reason: unknown): void {
    if (this.#isOver) return;
    this.#finish();
    this.#line.hangUp();
    this.sidecar.cleanUp(this.#withdraw());
    this.outcome.reject(reason);
  }

  #finish(): void {
    this.#isOver = true;
    this.#stopStep();
    this.#giveUp.stop();
    this.sidecar.waiters.unwatch(this.#onSilence);
    this.sidecar.onClose.delete(this.#onClose);
    this.options.signal?.removeEventListener("abort", this.#onAbort);
  }

  /**
   * Frees a grant that the app never got, which would otherwise stay for its ttl. If this fails,
   * the sidecar frees the ticket on the disconnect or after that ttl.
   */
  #withdraw(): Promise<void> {
    return new Promise((resolve) => {
      let cancel = () => {};
      const done = () => {
        giveUp.stop();
        cancel();
        this.#line.hangUp();
        resolve();
      };
      const giveBack = ({ handle }: Grant) => {
        const release = () => {
          cancel = this.sidecar.once(this.calls.release, { handle }, done);
        };
        // No work was done that others should skip, unless by callers who share a re-entered hold.
        if (!this.options.minHoldMs || this.options.reentryKey) return release();
        const request = { handle, ...newDurations({ minHoldMs: 0 }) };
        cancel = this.sidecar.once(locks.extend, request, release);
      };
      const giveUp = new Alarm(done);
      giveUp.set(ANSWER_LIMIT_MS);
      if (this.#grant) return giveBack(this.#grant);
      this.#line = this.calls.ask(0, true, {
        onMessage: ({ granted }) => granted && giveBack(granted),
        onEnd: done,
      });
    });
  }
}
