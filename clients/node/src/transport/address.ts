import { Http2Transport } from "./http2.js";
import type { Transport } from "./transport.js";

/** By address, so an app that makes a client for each request still has one connection. */
export const transports = new Map<string, Transport>();

export function transportTo(address: string): Transport {
  const transport = transports.get(address) ?? new Http2Transport(parse(address));
  transports.set(address, transport);
  return transport;
}

function parse(address: string): { path: string } | { host: string; port: number } {
  const [, path] = /^unix:(?:\/\/)?([^\0]+)$/.exec(address) ?? [];
  if (path) return { path };
  const [, host, port] = /^(?:http:\/\/)?([^/\s\0]*):(\d+)\/?$/.exec(address) ?? [];
  if (!(Number(port) > 0 && Number(port) < 2 ** 16)) {
    throw new TypeError(`address "${address}" is not host:port or unix:PATH`);
  }
  return { host: host.replace(/^\[(.*)\]$/, "$1") || "localhost", port: Number(port) };
}
