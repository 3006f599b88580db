import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import type { StatusObject } from "@grpc/grpc-js";
import type { Leader } from "../generated/sidelock/v1/election.js";
import { type LockRequest, Mode, Queued } from "../generated/sidelock/v1/lock.js";

export const FAKE_ID = "fake";

/** One call's place in the queues of its names. */
export interface Ticket {
  readonly request: LockRequest;
  readonly names: string[];
  readonly handle: string;
  readonly token: number;
  value: Uint8Array;
  /** Ends the call. The rival of `busy` has none. */
  readonly end?: (failure?: Partial<StatusObject>) => void;
}

/** The fake's state. It emits "change". */
export class Queues extends EventEmitter {
  #tickets: Ticket[] = [];
  /** As large as a real token, so that a test shows a column or a type that is too narrow. */
  #lastToken = 1_900_000_000_000_000;

  add(request: LockRequest, value: Uint8Array = Buffer.alloc(0), end?: Ticket["end"]): Ticket {
    const { name, extraNames, reentryKey } = request;
    const outer = this.holders(name).find(
      (it) => reentryKey && it.request.reentryKey === reentryKey,
    );
    const token = outer?.token ?? ++this.#lastToken;
    const ticket = {
      request,
      names: [name, ...extraNames],
      handle: randomUUID(),
      token,
      value,
      end,
    };
    this.#tickets.push(ticket);
    this.emit("change");
    return ticket;
  }

  remove(leaving: Ticket[], failure?: Partial<StatusObject>): void {
    const present = leaving.filter((ticket) => this.#tickets.includes(ticket));
    this.#tickets = this.#tickets.filter((ticket) => !present.includes(ticket));
    for (const ticket of present) ticket.end?.(failure);
    this.emit("change");
  }

  queue(name: string): Ticket[] {
    return this.#tickets.filter(({ names }) => names.includes(name));
  }

  holders(name: string): Ticket[] {
    return this.queue(name).filter((ticket) => ticket.end && !this.blocker(ticket));
  }

  withHandle(handle: string): Ticket | undefined {
    return this.#tickets.find((ticket) => ticket.handle === handle);
  }

  /** Nothing, for a ticket that holds. */
  blocker({ names, token, request: { mode, limit } }: Ticket): Queued | undefined {
    for (const name of names) {
      const ahead = this.queue(name).filter((other) => other.token < token);
      const areAlike = ahead.every(
        ({ request }) => request.mode === mode && request.limit === limit,
      );
      const hasRoom = mode === Mode.MODE_SHARED || ahead.length < limit;
      if (ahead.length > 0 && !(areAlike && hasRoom)) {
        const holderNote = ahead[0].request.note;
        return Queued.fromPartial({ name, ahead: ahead.length, holder: FAKE_ID, holderNote });
      }
    }
    return undefined;
  }

  leader(name: string): Leader | undefined {
    const [first] = this.queue(name);
    return first && { value: first.value, fencingToken: first.token, sidecar: FAKE_ID };
  }
}
