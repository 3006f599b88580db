import { now } from "../clock.js";
import type { Event, Failure, Release } from "../generated/sidelock/v1/session.js";
import { GRACE_MS } from "../timer.js";
import { Code, isOutage, NO_ANSWER } from "../transport/status.js";
import { type Action, type Entry, Rank, type Session } from "./session.js";

/** `wasHeld` is undefined if nobody can tell. */
type OnEnd = (wasHeld: boolean | undefined, failure?: Failure) => void;

/** An unlock or a cancellation, until the sidecar has answered it. */
export class Releasing implements Entry {
  readonly rank = Rank.Release;
  #attempts = 0;
  #outage = NO_ANSWER;
  #closeEnd = Infinity;

  static start(session: Session, id: number, release: () => Release, onEnd?: OnEnd): void {
    const time = now();
    session.start(new Releasing(session, id, session.timer.mark(time), release, onEnd), time);
  }

  private constructor(
    private readonly session: Session,
    readonly id: number,
    private readonly since: number,
    private readonly release: () => Release,
    private readonly onEnd: OnEnd | undefined,
  ) {
    if (session.isClosed) this.onClose();
  }

  action(): Action {
    this.#attempts++;
    return { release: this.release() };
  }

  hear({ released }: Event): void {
    if (!released) return;
    const { wasHeld, error } = released;
    if (error && isOutage(error)) {
      this.#outage = error;
      this.session.retry(this);
    } else {
      // On a retry, it may be the earlier attempt that freed the lock.
      this.#end(wasHeld || (error || this.#attempts > 1 ? undefined : false), error);
    }
  }

  look(time: number): number {
    const { timer, shortPatienceMs } = this.session;
    const due = Math.min(timer.giveUpAt(this.since, shortPatienceMs), this.#closeEnd);
    if (time >= due) this.#end(undefined, this.#outage);
    return due;
  }

  onBreak(failure: Failure): void {
    this.#outage = failure;
    if (failure.code === Code.UNIMPLEMENTED) this.#end(undefined, failure);
  }

  onClose(): void {
    this.#closeEnd = now() + GRACE_MS;
  }

  #end(wasHeld: boolean | undefined, failure: Failure | undefined): void {
    this.session.remove(this);
    this.onEnd?.(wasHeld, failure);
  }
}
