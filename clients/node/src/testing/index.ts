/// <reference lib="esnext.disposable" preserve="true" />

import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { Client } from "../client.js";
import { LockRequest } from "../generated/sidelock/v1/lock.js";
import { lossStatus } from "../status.js";
import { Services } from "./services.js";

/**
 * Lets a test make a lock busy, lost or unavailable, with no sidecar to run.
 *
 * It serves locks and elections from memory, on a loopback port, and keeps queues, modes, extra
 * names and re-entry. A hold lasts until it is unlocked, lost or its client hangs up: `ttlMs`,
 * `maxHoldMs`, `minHoldMs`, `lockDelayMs` and `guard` have no effect.
 */
export class FakeSidecar implements Disposable {
  /** For code that makes its own client. */
  readonly address: string;
  /** A real client of the fake, with a patience of one second. */
  readonly client: Client;
  readonly #server: Server;
  readonly #services: Services;

  static async start(): Promise<FakeSidecar> {
    const server = new Server();
    const bind = promisify(server.bindAsync.bind(server));
    return new FakeSidecar(server, await bind("127.0.0.1:0", ServerCredentials.createInsecure()));
  }

  private constructor(server: Server, port: number) {
    this.#server = server;
    this.#services = new Services(server);
    this.address = `127.0.0.1:${port}`;
    this.client = new Client(this.address, { patienceMs: 1_000 });
  }

  /** Has a rival take the name, behind any calls that are already there, until `free`. */
  busy(name: string): void {
    this.#services.queues.add(LockRequest.fromPartial({ name }));
  }

  /** Undoes `busy`. */
  free(name: string): void {
    const { queues } = this.#services;
    queues.remove(queues.queue(name).filter((ticket) => !ticket.end));
  }

  /** Ends the holds of the name. The holder hears of it a moment later, so wait for its signal. */
  lose(name: string, cause = "key_removed"): void {
    const { queues } = this.#services;
    queues.remove(queues.holders(name), lossStatus(cause));
  }

  /** Makes new calls fail, as when etcd is out of reach. Holds stay live. */
  unavailable(isUnavailable = true): void {
    this.#services.isUnavailable = isUnavailable;
    this.#services.queues.emit("change");
  }

  /** Whether a client holds the name. The rival of `busy` does not count. */
  isHeld(name: string): boolean {
    return this.#services.queues.holders(name).length > 0;
  }

  close(): void {
    this.client.close();
    this.#server.forceShutdown();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
