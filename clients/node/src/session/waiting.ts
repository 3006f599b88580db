import { now, toDuration, toMs } from "../clock.js";
import type { Grant, Queued } from "../generated/sidelock/v1/lock.js";
import type { Event, Failure } from "../generated/sidelock/v1/session.js";
import type { Request } from "../requests.js";
import { GRACE_MS } from "../timer.js";
import { CLOSED, Code, isOutage, NO_ANSWER, toError } from "../transport/status.js";
import { deadlineOf, Holding } from "./holding.js";
import { Releasing } from "./releasing.js";
import { type Action, type Entry, Rank, type Session } from "./session.js";

/** Waits for a live grant. However that fails, no ticket is left behind. */
export function acquire(session: Session, request: Request): Promise<Holding> {
  return new Promise((resolve, reject) => {
    request.signal?.throwIfAborted();
    const { refusal } = session;
    if (refusal) throw toError(refusal);
    const time = now();
    const waiting = new Waiting(session, request, time, resolve, reject);
    request.signal?.addEventListener("abort", waiting);
    session.start(waiting, time);
  });
}

/** How long a call with this wait goes on through an outage. */
export function patienceOf(session: Session, waitMs: number | undefined): number {
  if (waitMs === undefined) return session.patienceMs;
  return Math.max(waitMs + GRACE_MS, session.shortPatienceMs);
}

/** A call from its start until the app has the grant. */
class Waiting implements Entry {
  readonly id: number;
  readonly rank = Rank.Waiter;
  /** The session's count of breaks when it was first sent. */
  #sentAfter: number | undefined;
  /** The timer's mark. Without `waitMs`, there is none while the sidecar has the call. */
  #outageSince: number | undefined;
  #outage = NO_ANSWER;
  /** One that is too stale to hand out. */
  #grant: Grant | undefined;
  #deadline = 0;
  #isOver = false;

  constructor(
    private readonly session: Session,
    private readonly request: Request,
    private readonly startedAt: number,
    private readonly resolve: (holding: Holding) => void,
    private readonly reject: (reason: unknown) => void,
  ) {
    this.id = session.newId();
    this.#outageSince = session.timer.mark(startedAt);
  }

  action(time: number): Action {
    const { lock, campaign, owner, waitMs } = this.request;
    this.#sentAfter ??= this.session.breaks;
    this.#grant = undefined;
    this.#deadline = 0;
    const asked = lock ?? campaign;
    if (asked && waitMs !== undefined) {
      asked.wait = toDuration(Math.max(waitMs - (time - this.startedAt), 0));
    }
    return { lock, campaign, owner };
  }

  hear({ queued, granted, valid, lost, error }: Event): void {
    const failure = lost ?? error;
    if (failure && isOutage(failure)) {
      this.#noteOutage(failure);
      this.session.retry(this);
    } else if (failure) {
      this.#fail(toError(failure), this.#grant !== undefined);
    } else if (queued || granted || valid) {
      this.#outage = NO_ANSWER;
      if (this.request.waitMs === undefined) this.#outageSince = undefined;
      this.#grant ??= granted?.grant;
      this.#deadline = Math.max(this.#deadline, deadlineOf(granted?.validity ?? valid));
      if (queued) this.#tellQueued(queued);
      else if (this.#grant) this.#handOver(this.#grant);
    }
  }

  look(time: number): number {
    const { timer, silentSince } = this.session;
    const since = this.#outageSince ?? silentSince;
    if (since === undefined) return Infinity;
    const due = timer.giveUpAt(since, patienceOf(this.session, this.request.waitMs));
    if (time >= due) this.#fail(toError(this.#outage));
    return due;
  }

  onBreak(failure: Failure): void {
    if (isOutage(failure)) this.#noteOutage(failure);
    else this.#fail(toError(failure), failure.code !== Code.UNIMPLEMENTED);
  }

  onClose(): void {
    this.#fail(toError(CLOSED));
  }

  /** The app's signal has aborted. */
  handleEvent(): void {
    this.#fail(this.request.signal?.reason);
  }

  #noteOutage(failure: Failure): void {
    this.#outage = failure;
    this.#outageSince ??= this.session.timer.mark(now());
  }

  #tellQueued(queued: Queued): void {
    const { onQueued } = this.request;
    this.request.onQueued = undefined;
    try {
      Promise.resolve(onQueued?.(queued)).catch((error) => {
        if (this.#isOver) process.emitWarning(`onQueued failed after the wait had ended: ${error}`);
        else this.#fail(error);
      });
    } catch (error) {
      this.#fail(error);
    }
  }

  #handOver(grant: Grant): void {
    const time = now();
    if (this.#deadline - time <= toMs(grant.validFor) / 2) {
      this.session.pingSoon();
      return;
    }
    this.#finish();
    const name = (this.request.lock ?? this.request.campaign)?.name ?? "";
    const holding = new Holding(this.session, this.id, name, grant, this.#deadline);
    this.session.put(holding, time);
    this.resolve(holding);
  }

  #fail(reason: unknown, mayHaveTicket = true): void {
    if (this.#isOver) return;
    this.#finish();
    this.reject(reason);
    const { session, request } = this;
    const [handle, sentAfter] = [this.#grant?.handle, this.#sentAfter];
    if (!mayHaveTicket || sentAfter === undefined) {
      session.remove(this);
      return;
    }
    Releasing.start(session, this.id, () =>
      handle || sentAfter === session.breaks
        ? { unused: true, handle }
        : { unused: true, lock: request.lock, campaign: request.campaign },
    );
  }

  #finish(): void {
    this.#isOver = true;
    this.request.signal?.removeEventListener("abort", this);
  }
}
