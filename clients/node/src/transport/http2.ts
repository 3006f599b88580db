import { type ClientHttp2Session, connect, constants, type IncomingHttpHeaders } from "node:http2";
import { connect as connectSocket, type NetConnectOpts } from "node:net";
import type { Failure } from "../generated/sidelock/v1/session.js";
import { BlockingRenewer } from "./blocking.js";
import { frame, splitter } from "./framing.js";
import { failureIn, failureOfHttp, outage } from "./status.js";
import type { Listener, Stream, Transport } from "./transport.js";

/** The most that the sidecar may send while the event loop is blocked. */
const WINDOW_BYTES = 4 << 20;
const HEADERS = { ":method": "POST", "content-type": "application/grpc", te: "trailers" };

/**
 * gRPC on Node's own HTTP/2. It never keeps the process alive, which grpc-js does for as long as
 * a stream is open.
 */
export class Http2Transport implements Transport {
  readonly #target: NetConnectOpts;
  readonly #renewer: BlockingRenewer;
  #connection: ClientHttp2Session | undefined;
  #openCalls = 0;

  constructor(target: NetConnectOpts) {
    this.#target = target;
    this.#renewer = new BlockingRenewer(target, HEADERS);
  }

  open(path: string, listener: Listener): Stream {
    const connection = this.#connect();
    const stream = connection.request({ ...HEADERS, ":path": path });
    let isOpen = true;
    this.#openCalls++;
    const cancel = () => {
      if (!isOpen) return;
      isOpen = false;
      this.#openCalls--;
      stream.close(constants.NGHTTP2_CANCEL);
      if (connection.connecting) this.rest();
    };
    const end = (failure: Failure | undefined) => {
      if (!isOpen) return;
      cancel();
      listener.onEnd(failure);
    };
    const split = splitter((message) => isOpen && listener.onMessage(message));
    let trailers: IncomingHttpHeaders | undefined;
    const finish = () => end(trailers ? failureIn(trailers) : outage("the connection broke"));

    const opened = () => isOpen && listener.onOpen?.();
    if (stream.pending) stream.once("ready", opened);
    else void Promise.resolve().then(opened);
    stream.on("response", (headers) => {
      if (headers["grpc-status"]) end(failureIn(headers));
      else if (headers[":status"] !== 200) end(failureOfHttp(Number(headers[":status"])));
    });
    stream.on("data", (chunk: Buffer) => {
      try {
        split(chunk);
      } catch (error) {
        end(outage(`the sidecar's answer cannot be read: ${error}`));
      }
    });
    stream.on("trailers", (headers) => {
      trailers = headers;
    });
    stream.on("error", (error: NodeJS.ErrnoException) => {
      // The calls that are open go on there.
      if (error.code === "ERR_HTTP2_OUT_OF_STREAMS") this.#connection = undefined;
      const { message, code } = (error.cause ?? error) as NodeJS.ErrnoException;
      if (trailers) finish();
      else end(outage(`the sidecar is out of reach: ${message || code}`));
    });
    stream.on("end", finish).on("close", finish);
    return {
      get unsentBytes() {
        return stream.writableLength;
      },
      write: (message) => stream.write(frame(message)),
      end: (message) => stream.end(frame(message)),
      cancel,
    };
  }

  renewBlocking(handle: string, limitMs: number): number {
    return this.#renewer.renew(handle, limitMs);
  }

  rest(): void {
    if (this.#openCalls === 0) this.#connection?.destroy();
  }

  #connect(): ClientHttp2Session {
    if (this.#connection?.closed === false && !this.#connection.destroyed) return this.#connection;
    const connection = connect("http://localhost", {
      createConnection: () => connectSocket(this.#target),
      settings: { initialWindowSize: WINDOW_BYTES },
      // In megabytes. The session has a lower limit, which fails one call and not the connection.
      maxSessionMemory: 1_000,
    });
    connection.on("error", () => {}); // Each of its streams says the same.
    connection.once("connect", () => {
      if (connection.destroyed) return;
      connection.unref();
      connection.setLocalWindowSize(WINDOW_BYTES);
    });
    this.#connection = connection;
    return connection;
  }
}
