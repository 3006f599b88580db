import type { Failure } from "../generated/sidelock/v1/session.js";

/** Carries gRPC calls as encoded messages: over HTTP/2, or in memory to a fake. */
export interface Transport {
  /** Starts a call. The listener hears nothing before this has returned. */
  open(path: string, listener: Listener): Stream;
  /**
   * Renews a hold without the event loop. Gives its deadline, which has passed if the sidecar
   * refused or took over `limitMs`.
   */
  renewBlocking(handle: string, limitMs: number): number;
  /** Disconnects, unless a call is open. The next one connects again. */
  rest(): void;
}

export interface Listener {
  /** From now on, what is written can reach the sidecar. */
  onOpen?(): void;
  onMessage(message: Uint8Array): void;
  /** Comes once and last, and not after `cancel`. There is no failure if the status is OK. */
  onEnd(failure: Failure | undefined): void;
}

export interface Stream {
  readonly unsentBytes: number;
  write(message: Uint8Array): void;
  /** Writes the last message. */
  end(message: Uint8Array): void;
  cancel(): void;
}

export const PATHS = {
  session: "/sidelock.v1.SessionService/Session",
  keepAlive: "/sidelock.v1.LockService/KeepAlive",
  proclaim: "/sidelock.v1.ElectionService/Proclaim",
  leader: "/sidelock.v1.ElectionService/Leader",
  observe: "/sidelock.v1.ElectionService/Observe",
  checkToken: "/sidelock.v1.InspectService/CheckToken",
  watchShare: "/sidelock.v1.PartitionService/WatchShare",
  getRecord: "/sidelock.v1.OnceService/GetRecord",
  finish: "/sidelock.v1.OnceService/Finish",
} as const;
