/// <reference lib="esnext.disposable" preserve="true" />

import { Client } from "../client.js";
import { transports } from "../transport/address.js";
import { listen, type Port } from "./port.js";
import { Queues } from "./queues.js";
import { Services } from "./services.js";

/**
 * Lets a test make a lock busy, lost or unavailable, with no sidecar to run.
 *
 * It serves all of a client's calls from memory, refuses what a sidecar refuses, and keeps every
 * duration by a clock that `advance` moves. It grants `unfair` calls in order, and the keys of a
 * `guard` are in no etcd.
 */
export class FakeSidecar implements Disposable {
  /** For code that makes its own client, also in another process. */
  readonly address: string;
  /** A real client of the fake, with a patience of one second. */
  readonly client: Client;
  readonly #queues: Queues;
  readonly #port: Port;

  static async start(): Promise<FakeSidecar> {
    const queues = new Queues();
    const services = new Services(queues);
    const port = await listen(services);
    transports.set(port.address, services);
    return new FakeSidecar(queues, port);
  }

  private constructor(queues: Queues, port: Port) {
    this.#queues = queues;
    this.#port = port;
    this.address = port.address;
    this.client = new Client(this.address, { patienceMs: 1_000 });
  }

  /** Has a rival take the name, behind any calls that are already there, until `free`. */
  busy(name: string): void {
    this.#queues.change(() => this.#queues.addRival(name));
  }

  /** Undoes `busy`. */
  free(name: string): void {
    this.#queues.change(() => this.#queues.removeRivals(name));
  }

  /** Ends the holds of the name. The holder hears of it a moment later, so wait for its signal. */
  lose(name: string, cause = "key_removed"): void {
    this.#queues.change(() => {
      for (const ticket of this.#queues.holders(name)) this.#queues.lose(ticket, cause);
    });
  }

  /** Makes new calls fail, as when etcd is out of reach. Holds stay live. */
  unavailable(isUnavailable = true): void {
    this.#queues.change(() => {
      this.#queues.isUnavailable = isUnavailable;
    });
  }

  /**
   * Adds to the fake's clock, which also runs with real time. Every duration ends by it, but a
   * hold runs out by its `ttlMs` only if no client renews it.
   */
  advance(ms: number): void {
    if (!Number.isFinite(ms) || ms < 0) {
      throw new TypeError("advance takes a number of milliseconds, which must not be negative");
    }
    this.#queues.change(() => this.#queues.advance(ms));
  }

  /** Whether a client holds the name. The rival of `busy` does not count. */
  isHeld(name: string): boolean {
    return this.#queues.change(() => this.#queues.holders(name).length > 0);
  }

  close(): void {
    this.client.close();
    this.#queues.change(() => this.#queues.close());
    this.#port.close();
    transports.delete(this.address);
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
