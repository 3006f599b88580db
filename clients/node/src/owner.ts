import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { Metadata } from "@grpc/grpc-js";

const MAX_OWNER_BYTES = 256;

const owners = new AsyncLocalStorage<string>();
const encoder = new TextEncoder();
const encoded = Buffer.alloc(MAX_OWNER_BYTES);

/**
 * Names the piece of work, such as one request, that makes the calls inside `work`. The sidecar
 * uses owners to name a deadlock, so work that runs side by side should not share one. Without it,
 * every call has an owner of its own.
 */
export function withOwner<T>(owner: string, work: () => T): T {
  return owners.run(owner, work);
}

export function ownerHeader(chosen: string | undefined): Metadata {
  // Not a counter, which worker threads would repeat.
  const owner = chosen || `pid ${process.pid}/${owners.getStore() || `call ${randomUUID()}`}`;
  const { written } = encoder.encodeInto(owner, encoded);
  const escaped = encodeURIComponent(encoded.toString("utf8", 0, written))
    .replace(/%2F|%3A/g, decodeURIComponent)
    .replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
  const header = new Metadata();
  header.set("sidelock-owner", escaped);
  return header;
}
