import { once } from "node:events";
import { createServer, type Http2Session, type ServerHttp2Stream } from "node:http2";
import type { AddressInfo } from "node:net";
import { frame, splitter } from "../transport/framing.js";
import { trailersOf } from "../transport/status.js";
import type { Transport } from "../transport/transport.js";

export interface Port {
  address: string;
  close(): void;
}

/** Serves the fake on loopback, for the clients of other threads and processes. */
export async function listen(services: Transport): Promise<Port> {
  const connections = new Set<Http2Session>();
  const server = createServer()
    .on("session", (connection) => {
      connections.add(connection.once("close", () => connections.delete(connection)));
    })
    .on("stream", (stream, headers) => serve(services, stream, `${headers[":path"]}`));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    address: `127.0.0.1:${(server.unref().address() as AddressInfo).port}`,
    close() {
      server.close();
      for (const connection of connections) connection.destroy();
    },
  };
}

function serve(services: Transport, stream: ServerHttp2Stream, path: string): void {
  stream.respond({ "content-type": "application/grpc" }, { waitForTrailers: true });
  const call = services.open(path, {
    onMessage: (message) => stream.write(frame(message)),
    onEnd: (failure) =>
      stream.once("wantTrailers", () => stream.sendTrailers(trailersOf(failure))).end(),
  });
  const split = splitter(call.write);
  stream.on("data", (chunk: Buffer) => {
    try {
      split(chunk);
    } catch (error) {
      stream.destroy(error as Error);
    }
  });
  stream.on("error", () => {}).on("close", call.cancel);
}
