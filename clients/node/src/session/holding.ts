import { now, toMs } from "../clock.js";
import { LostError } from "../errors.js";
import type { Grant } from "../generated/sidelock/v1/lock.js";
import type { Event, Validity } from "../generated/sidelock/v1/session.js";
import { PUNCTUAL_MS } from "../timer.js";
import { isOutage } from "../transport/status.js";
import { Releasing } from "./releasing.js";
import { type Action, type Entry, Rank, type Session } from "./session.js";

/** After a pause, how long it may take to learn whether a hold was renewed. */
const CATCH_UP_MS = 500;

export function deadlineOf(validity: Validity | undefined): number {
  return validity ? validity.seq + toMs(validity.validFor) : 0;
}

/** A grant that the app has, until it is lost or unlocked. */
export class Holding implements Entry {
  readonly rank = Rank.Holder;
  loss: LostError | undefined;
  onLoss: ((loss: LostError) => void) | undefined;
  #isLive = true;
  /** When the event loop last ran while the hold was valid. */
  #seenAt = 0;
  #catchUpEnd: number | undefined;

  constructor(
    readonly session: Session,
    readonly id: number,
    readonly name: string,
    readonly grant: Grant,
    private deadline: number,
  ) {}

  /** Why the hold is over, if it is. */
  get ending(): LostError | undefined {
    return this.#isLive ? undefined : (this.loss ?? new LostError("the hold was unlocked"));
  }

  isValidAt(time: number): boolean {
    return this.#isLive && time < this.deadline;
  }

  action(time: number): Action | undefined {
    if (this.isValidAt(time)) return { resume: this.grant.handle };
    this.session.retry(this); // A check may yet learn of a renewal.
    return undefined;
  }

  hear({ granted, valid, lost, error }: Event): void {
    if (granted || valid) this.raise(deadlineOf(granted?.validity ?? valid));
    else if (lost)
      this.#lose(new LostError(lost.message, { cause: lost.metadata.cause ?? "ended" }));
    else if (error && isOutage(error)) this.session.retry(this);
    else if (error) this.#lose(new LostError(error.message));
  }

  look(time: number): number {
    const leftMs = this.deadline - time;
    if (leftMs > 0) {
      this.#seenAt = time;
      // One look just before the deadline shows whether renewals could be read until then.
      return leftMs > PUNCTUAL_MS ? this.deadline - PUNCTUAL_MS : this.deadline;
    }
    this.#catchUpEnd ??= time + Math.min(-leftMs, CATCH_UP_MS);
    if (time >= this.#catchUpEnd) this.#expire();
    return this.#catchUpEnd;
  }

  onBreak(): void {}

  onClose(): void {
    this.#lose(new LostError("the client was closed", { cause: "closed" }));
  }

  raise(deadline: number): void {
    const time = now();
    this.deadline = Math.max(this.deadline, deadline);
    if (this.deadline > time) this.#catchUpEnd = undefined;
    // A command that a blocked event loop held back shortens each validity until the next.
    if (this.deadline - time < toMs(this.grant.validFor) / 2) this.session.pingSoon();
  }

  /** For a synchronous check. It cannot read the renewals that may be waiting, so it asks. */
  settle(): void {
    const time = now();
    if (!this.#isLive || time < this.deadline) return;
    if (time - this.#seenAt > 2 * PUNCTUAL_MS) {
      this.raise(this.session.transport.renewBlocking(this.grant.handle, CATCH_UP_MS));
    }
    if (now() >= this.deadline) this.#expire();
  }

  check(): void {
    this.settle();
    if (!this.#isLive) throw this.ending;
  }

  release(): Promise<void> {
    // Renewals may be waiting unread behind blocking work, so the sidecar has the last word.
    const doubt = this.#isLive && now() >= this.deadline ? this.#expiry() : undefined;
    this.#isLive = false;
    return new Promise((resolve, reject) => {
      if (this.session.isClosed) {
        this.onClose();
        throw this.loss;
      }
      const release = () => ({ unused: false, handle: this.grant.handle });
      Releasing.start(this.session, this.id, release, (wasHeld, failure) => {
        if (doubt && !wasHeld) this.#tell(doubt);
        else if (wasHeld === false) this.#tell(new LostError("the hold had already ended"));
        if (this.loss) return reject(this.loss);
        // Rejecting would look like "never got the lock" to the caller, whose work is done.
        if (failure) {
          process.emitWarning(`a sidelock lock stays taken until its ttl ends: ${failure.message}`);
        }
        resolve();
      });
    });
  }

  #expire(): void {
    this.session.send(this.id, { abandon: {} }, now());
    this.#lose(this.#expiry());
  }

  #expiry(): LostError {
    const wasBlocked = now() - this.#seenAt > 2 * PUNCTUAL_MS;
    const circumstance = wasBlocked
      ? " while the event loop was blocked or the process paused"
      : "";
    return new LostError(`the hold's validity ran out${circumstance}`, { cause: "expired" });
  }

  #lose(loss: LostError): void {
    this.#isLive = false;
    this.session.remove(this);
    if (loss.cause === "recalled") {
      const name = JSON.stringify(this.name);
      process.emitWarning(`an operator has recalled ${name}: stop the work and unlock`);
    }
    this.#tell(loss);
  }

  #tell(loss: LostError): void {
    this.loss ??= loss;
    this.onLoss?.(this.loss);
  }
}
