import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";

/** Text without imports of ours, so that it survives a bundler. */
const PROGRAM = `
  const { target, path, request, port, done } = require("node:worker_threads").workerData;
  const finish = () => {
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  };
  const socket = target.startsWith("unix:") && {
    createConnection: () => require("node:net").connect(target.replace(/^unix:(\\/\\/)?/, "")),
  };
  const origin = "http://" + (socket ? "localhost" : target.slice("dns:".length));
  const chunks = [];
  require("node:http2")
    .connect(origin, socket || {})
    .on("error", finish)
    .request({
      ":method": "POST",
      ":authority": "localhost",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
    })
    .on("data", (chunk) => chunks.push(chunk))
    .on("trailers", (end) => end["grpc-status"] === "0" && port.postMessage(Buffer.concat(chunks)))
    .on("error", finish)
    .on("close", finish)
    .end(request);`;

/** gRPC's flag and length, before each message. */
const PREFIX_BYTES = 5;

/**
 * Makes a gRPC call on a thread of its own, for code that cannot wait for the event loop. Gives the
 * reply, "failed", or "silent" if the time ran out.
 */
export function callBlocking(
  target: string,
  path: string,
  message: Buffer,
  limitMs: number,
): Buffer | "failed" | "silent" {
  const request = Buffer.concat([Buffer.alloc(PREFIX_BYTES), message]);
  request.writeUInt32BE(message.length, 1);
  const { port1: replies, port2: port } = new MessageChannel();
  try {
    const done = new Int32Array(new SharedArrayBuffer(4));
    const workerData = { target, path, request, port, done };
    // Without the app's flags and NODE_OPTIONS, whose preloads would run again.
    const options = { eval: true, execArgv: [], env: {}, workerData, transferList: [port] };
    const worker = new Worker(PROGRAM, options).on("error", () => {});
    const outcome = Atomics.wait(done, 0, 0, limitMs);
    void worker.terminate();
    const reply: Uint8Array | undefined = receiveMessageOnPort(replies)?.message;
    if (reply) return Buffer.from(reply.subarray(PREFIX_BYTES));
    return outcome === "timed-out" ? "silent" : "failed";
  } catch {
    return "failed"; // A sandbox may forbid threads.
  } finally {
    replies.close();
  }
}
