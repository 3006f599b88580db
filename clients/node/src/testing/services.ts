import { isDeepStrictEqual } from "node:util";
import {
  type handleUnaryCall,
  type Server,
  type ServerWritableStream,
  status,
} from "@grpc/grpc-js";
import { Timer } from "../alarm.js";
import {
  type ElectionServiceServer,
  ElectionServiceService,
  ElectionState,
  type ObserveRequest,
  type ObserveResponse,
} from "../generated/sidelock/v1/election.js";
import {
  type InspectServiceServer,
  InspectServiceService,
} from "../generated/sidelock/v1/inspect.js";
import {
  type Grant,
  type HoldResponse,
  LockRequest,
  type LockServiceServer,
  LockServiceService,
} from "../generated/sidelock/v1/lock.js";
import { lossStatus } from "../status.js";
import { FAKE_ID, Queues, type Ticket } from "./queues.js";

/** Longer than any test, so nothing needs renewing. */
const VALIDITY_SECONDS = 24 * 60 * 60;
const UNAVAILABLE = {
  code: status.UNAVAILABLE,
  details: "the fake sidecar is set to be unavailable",
};

/** The gRPC calls that the client makes. */
export class Services {
  readonly queues = new Queues().setMaxListeners(0);
  isUnavailable = false;

  constructor(server: Server) {
    const release = this.#unary(({ handle }: { handle: string }) => {
      const ticket = this.queues.withHandle(handle);
      this.queues.remove(ticket ? [ticket] : []);
      return { wasHeld: ticket !== undefined };
    });
    const renew = this.#unary(({ handle }: { handle: string }) => {
      const ticket = this.queues.withHandle(handle);
      return ticket && { grant: grantOf(ticket) };
    });
    server.addService(LockServiceService, {
      hold: (call) => this.#hold(call, call.request.lock),
      keepAlive: renew,
      extend: renew,
      unlock: release,
    } satisfies Partial<LockServiceServer>);
    server.addService(ElectionServiceService, {
      campaign: (call) => {
        const { candidate } = call.request;
        this.#hold(
          call,
          candidate && LockRequest.fromPartial(candidate as object),
          candidate?.value,
        );
      },
      proclaim: this.#unary(({ handle, value }) => {
        const ticket = this.queues.withHandle(handle);
        if (!ticket) return undefined;
        ticket.value = value;
        this.queues.emit("change");
        return {};
      }),
      resign: release,
      leader: this.#unary(({ name }) => ({ leader: this.queues.leader(name) })),
      observe: (call) => this.#observe(call),
    } satisfies Partial<ElectionServiceServer>);
    server.addService(InspectServiceService, {
      checkToken: this.#unary(({ name, fencingToken }) => ({
        held: this.queues.holders(name).some(({ token }) => token === fencingToken),
      })),
    } satisfies Partial<InspectServiceServer>);
  }

  /** `answer` gives nothing for a hold that has ended. */
  #unary<Q, A>(answer: (request: Q) => A | undefined): handleUnaryCall<Q, A> {
    return (call, reply) => {
      if (this.isUnavailable) return reply(UNAVAILABLE);
      const result = answer(call.request);
      reply(result ? null : lossStatus("ended"), result);
    };
  }

  #hold(
    call: ServerWritableStream<unknown, HoldResponse>,
    request?: LockRequest,
    value?: Uint8Array,
  ): void {
    if (this.isUnavailable || !request) {
      // A hold ends with its stream, so there is none to take over.
      call.emit("error", request ? UNAVAILABLE : lossStatus("ended"));
      return;
    }
    const details = `${JSON.stringify(request.name)} is held by "${FAKE_ID}"`;
    const refuse = () => this.queues.remove([ticket], { code: status.ABORTED, details });
    const waitEnds = new Timer(refuse);
    const stopWaiting = () => {
      waitEnds.stop();
      this.queues.off("change", grantIfDue);
    };
    const grantIfDue = () => {
      if (this.queues.blocker(ticket)) return;
      stopWaiting();
      call.write({ granted: grantOf(ticket) });
    };
    const ticket = this.queues.add(request, value, (failure) => {
      stopWaiting();
      if (failure) call.emit("error", failure);
      else call.end();
    });
    call.on("cancelled", () => this.queues.remove([ticket]));

    const queued = this.queues.blocker(ticket);
    const waitMs = request.wait && request.wait.seconds * 1000 + request.wait.nanos / 1e6;
    if (!queued) {
      grantIfDue();
    } else if (waitMs === 0) {
      refuse();
    } else {
      call.write({ queued });
      this.queues.on("change", grantIfDue);
      if (waitMs) waitEnds.setAt(performance.now() + waitMs);
    }
  }

  #observe(call: ServerWritableStream<ObserveRequest, ObserveResponse>): void {
    let last: ObserveResponse | undefined;
    const report = () => {
      const next = this.#stateOf(call.request.name);
      if (!isDeepStrictEqual(next, last)) call.write(next);
      last = next;
    };
    this.queues.on("change", report);
    call.on("cancelled", () => this.queues.off("change", report));
    report();
  }

  #stateOf(name: string): ObserveResponse {
    if (this.isUnavailable)
      return { state: ElectionState.ELECTION_STATE_UNSURE, leader: undefined };
    const leader = this.queues.leader(name);
    const state = leader ? ElectionState.ELECTION_STATE_LED : ElectionState.ELECTION_STATE_VACANT;
    return { state, leader };
  }
}

function grantOf({ handle, token }: Ticket): Grant {
  return {
    handle,
    fencingToken: token,
    validFor: { seconds: VALIDITY_SECONDS, nanos: 0 },
    expireTime: new Date(Date.now() + VALIDITY_SECONDS * 1000),
    guard: undefined,
  };
}
