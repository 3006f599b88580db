import type { NetConnectOpts } from "node:net";
import { setImmediate } from "node:timers";
import {
  MessageChannel,
  type MessagePort,
  receiveMessageOnPort,
  Worker,
} from "node:worker_threads";
import { now, toMs } from "../clock.js";
import { KeepAliveRequest, KeepAliveResponse } from "../generated/sidelock/v1/lock.js";
import { frame, PREFIX_BYTES } from "./framing.js";
import { PATHS } from "./transport.js";

/** Text without imports of ours, so that it survives a bundler. */
const PROGRAM = `
  const { target, headers, port, started } = require("node:worker_threads").workerData;
  const { connect } = require("node:http2");
  const raise = (flag) => {
    Atomics.store(flag, 0, 1);
    Atomics.notify(flag, 0);
  };
  const createConnection = () => require("node:net").connect(target);
  let connection;
  port.on("message", ({ request, done }) => {
    if (!connection || connection.closed || connection.destroyed) {
      connection = connect("http://localhost", { createConnection });
      connection.on("error", () => {});
    }
    const chunks = [];
    let isOk = false;
    connection
      .request(headers)
      .on("data", (chunk) => chunks.push(chunk))
      .on("trailers", (trailers) => (isOk = trailers["grpc-status"] === "0"))
      .on("error", () => {})
      .on("close", () => {
        if (isOk) port.postMessage(Buffer.concat(chunks));
        raise(done);
      })
      .end(request);
  });
  raise(started);`;

/** A thread's start takes tens of milliseconds of CPU, which a throttled pod gets slowly. */
const START_LIMIT_MS = 2_000;

const newFlag = () => new Int32Array(new SharedArrayBuffer(4));

/**
 * Calls `KeepAlive` for code that cannot wait for the event loop, which alone can read the session.
 * The call is made by a thread that lives until the loop turns again.
 */
export class BlockingRenewer {
  readonly #workerData: object;
  #thread: { worker: Worker; port: MessagePort } | undefined;
  #silentUntil = 0;

  constructor(target: NetConnectOpts, headers: object) {
    this.#workerData = { target, headers: { ...headers, ":path": PATHS.keepAlive } };
  }

  renew(handle: string, limitMs: number): number {
    // A frozen sidecar must not cost the limit once for each hold.
    if (now() < this.#silentUntil) return 0;
    try {
      const port = this.#thread?.port ?? this.#start();
      const done = newFlag();
      const askedAt = now();
      port.postMessage({ request: frame(KeepAliveRequest.encode({ handle }).finish()), done });
      const outcome = Atomics.wait(done, 0, 0, limitMs);
      const reply: Uint8Array | undefined = receiveMessageOnPort(port)?.message;
      if (outcome === "timed-out") {
        this.#silentUntil = now() + limitMs;
        this.#stop(); // Its late reply would be taken for another hold's.
      }
      return (
        askedAt +
        toMs(reply && KeepAliveResponse.decode(reply.subarray(PREFIX_BYTES)).grant?.validFor)
      );
    } catch {
      return 0; // A sandbox may forbid threads.
    }
  }

  #start(): MessagePort {
    const { port1: ours, port2: port } = new MessageChannel();
    const started = newFlag();
    const workerData = { ...this.#workerData, port, started };
    // Without the app's flags and NODE_OPTIONS, whose preloads would run again.
    const options = { eval: true, execArgv: [], env: {}, workerData, transferList: [port] };
    this.#thread = { worker: new Worker(PROGRAM, options).on("error", () => {}), port: ours };
    setImmediate(() => this.#stop());
    Atomics.wait(started, 0, 0, START_LIMIT_MS);
    return ours;
  }

  #stop(): void {
    void this.#thread?.worker.terminate();
    this.#thread?.port.close();
    this.#thread = undefined;
  }
}
