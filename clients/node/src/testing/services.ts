import { setImmediate } from "node:timers";
import {
  ElectionState,
  LeaderRequest,
  LeaderResponse,
  ObserveRequest,
  ObserveResponse,
  ProclaimRequest,
} from "../generated/sidelock/v1/election.js";
import { CheckTokenRequest, CheckTokenResponse } from "../generated/sidelock/v1/inspect.js";
import { Code } from "../transport/status.js";
import { type Listener, PATHS, type Stream, type Transport } from "../transport/transport.js";
import { shareWatcher } from "./partitions.js";
import type { Queues } from "./queues.js";
import { Records } from "./records.js";
import { checkName, checkValue, invalid, Refusal } from "./rules.js";
import { FakeSession } from "./session.js";

export interface Service {
  /** Returns the reply, if the call has only one. */
  read(message: Uint8Array): Uint8Array | undefined;
  end?(): void;
}

/** The calls that the client makes, in memory. Each answer comes in a later turn of the loop. */
export class Services implements Transport {
  readonly #records: Records;

  constructor(private readonly queues: Queues) {
    this.#records = new Records(queues);
  }

  open(path: string, listener: Listener): Stream {
    let isOpen = true;
    const later = (step: () => void) => setImmediate(() => isOpen && step());
    const send = (message: Uint8Array) => later(() => listener.onMessage(message));
    const service = this.#service(path, send, (refusal) => end(refusal));
    const cancel = () => {
      isOpen = false;
      this.queues.change(() => service.end?.());
    };
    const end = (refusal?: Refusal) =>
      later(() => {
        cancel();
        listener.onEnd(refusal);
      });
    const write = (message: Uint8Array) => {
      try {
        const reply = this.queues.change(() => service.read(message));
        if (!reply) return;
        send(reply);
        end();
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        end(error);
      }
    };
    later(() => listener.onOpen?.());
    return { unsentBytes: 0, write, end: write, cancel };
  }

  /** The fake's validities run out only with their hold. */
  renewBlocking(): number {
    return 0;
  }

  rest(): void {}

  #service(
    path: string,
    send: (message: Uint8Array) => void,
    fail: (refusal: Refusal) => void,
  ): Service {
    if (path === PATHS.watchShare) return shareWatcher(this.queues, send, fail);
    if (path === PATHS.observe) return this.#observer(send);
    if (path !== PATHS.session) return { read: (message) => this.#answer(path, message) };
    const session = new FakeSession(this.queues, send);
    return { read: (message) => void session.read(message), end: () => session.end() };
  }

  #answer(path: string, message: Uint8Array): Uint8Array {
    const { queues } = this;
    queues.checkAvailable();
    if (path === PATHS.getRecord) return this.#records.get(message);
    if (path === PATHS.finish) return this.#records.finish(message);
    if (path === PATHS.proclaim) {
      const { handle, value } = ProclaimRequest.decode(message);
      checkValue(value);
      queues.liveClaim(handle).ticket.value = value;
      return new Uint8Array();
    }
    if (path === PATHS.leader) {
      const { name } = LeaderRequest.decode(message);
      checkName(name);
      return LeaderResponse.encode({ leader: queues.leader(name) }).finish();
    }
    if (path === PATHS.checkToken) {
      const { name, fencingToken } = CheckTokenRequest.decode(message);
      checkName(name);
      if (!fencingToken)
        throw invalid("fencing_token", "must be positive; pass the token of a grant");
      const held = queues.holders(name).some(({ token }) => token === fencingToken);
      return CheckTokenResponse.encode(CheckTokenResponse.create({ held })).finish();
    }
    throw new Refusal(Code.UNIMPLEMENTED, "UNKNOWN_METHOD", `the fake has no method ${path}`);
  }

  #observer(send: (message: Uint8Array) => void): Service {
    let name: string;
    let last: Uint8Array = new Uint8Array();
    const report = () => {
      const next = ObserveResponse.encode(this.#stateOf(name)).finish();
      if (Buffer.compare(next, last) !== 0) send(next);
      last = next;
    };
    return {
      read: (message) => {
        name = ObserveRequest.decode(message).name;
        checkName(name);
        this.queues.watchers.add(report);
        return undefined;
      },
      end: () => this.queues.watchers.delete(report),
    };
  }

  #stateOf(name: string): ObserveResponse {
    if (this.queues.isUnavailable) {
      return { state: ElectionState.ELECTION_STATE_UNSURE, leader: undefined };
    }
    const leader = this.queues.leader(name);
    const state = leader ? ElectionState.ELECTION_STATE_LED : ElectionState.ELECTION_STATE_VACANT;
    return { state, leader };
  }
}
