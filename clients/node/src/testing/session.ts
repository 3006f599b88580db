import { now, toDuration, toMs } from "../clock.js";
import { LockRequest } from "../generated/sidelock/v1/lock.js";
import { Command, Event, type Release } from "../generated/sidelock/v1/session.js";
import { membershipOf } from "./partitions.js";
import type { Queues } from "./queues.js";
import { checkExtension, checkLock, checkValue, Refusal } from "./rules.js";
import type { Claim, Tell } from "./ticket.js";

/** The fake's end of one session. */
export class FakeSession {
  readonly #claims = new Map<number, Claim>();
  #seq = 0;
  #readAt = 0;

  constructor(
    private readonly queues: Queues,
    private readonly send: (message: Uint8Array) => void,
  ) {}

  read(message: Uint8Array): void {
    const command = Command.decode(message);
    const tell: Tell = (event) => this.#tell(command.id, event);
    this.#seq = command.seq;
    this.#readAt = now();
    try {
      this.#act(command, tell);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (command.release) tell({ released: { wasHeld: false, error } });
      else tell(error.reason === "LOCK_LOST" ? { lost: error } : { error });
    }
  }

  end(): void {
    for (const claim of this.#claims.values()) this.queues.hangUp(claim);
    this.#claims.clear();
  }

  #act(command: Command, tell: Tell): void {
    const { id, lock, campaign, resume, extend, release, abandon, owner } = command;
    const { queues } = this;
    const own = this.#claims.get(id);
    if (lock || campaign) {
      const request = lock ?? LockRequest.create(campaign as object);
      checkLock(request);
      if (request.partitions) Object.assign(request, membershipOf(request));
      if (campaign) checkValue(campaign.value);
      queues.checkAvailable();
      this.#claims.set(id, queues.lock(request, owner, campaign?.value, tell));
    } else if (resume) {
      this.#claims.set(id, queues.resume(resume, tell));
    } else if (extend) {
      checkExtension(extend);
      queues.checkAvailable();
      tell({ valid: queues.extend(extend) });
    } else if (release) {
      const claim = own ?? this.#target(release);
      this.#claims.delete(id);
      // Even if the release fails, nobody renews it.
      if (own && queues.isUnavailable) queues.hangUp(own);
      queues.checkAvailable();
      tell({ released: { wasHeld: queues.release(claim, release.unused), error: undefined } });
    } else if (abandon) {
      this.#claims.delete(id);
      if (own) queues.hangUp(own);
    } else {
      tell({ pong: {} });
    }
  }

  #target({ handle, lock, campaign }: Release): Claim | undefined {
    if (handle) return this.queues.claimOfHandle(handle);
    return this.queues.claimOfRequest((lock ?? campaign)?.requestId ?? "");
  }

  #tell(id: number, event: Omit<Event, "id">): void {
    if (event.lost || event.error) this.#claims.delete(id);
    const validity = event.granted?.validity ?? event.valid;
    if (validity) {
      validity.seq = this.#seq;
      validity.validFor = toDuration(toMs(validity.validFor) + now() - this.#readAt);
    }
    this.send(Event.encode({ id, ...event }).finish());
  }
}
