import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";

const MAX_OWNER_BYTES = 256;

const owners = new AsyncLocalStorage<string>();
/** Tells apart the calls of worker threads, and of copies of this module. */
const instance = randomUUID().slice(0, 8);
let calls = 0;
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

export function ownerOf(chosen: string | undefined): string {
  const owner =
    chosen || `pid ${process.pid}/${owners.getStore() || `call ${instance}-${++calls}`}`;
  // No code unit takes more than three bytes.
  if (owner.length * 3 <= MAX_OWNER_BYTES) return owner;
  return encoded.toString("utf8", 0, encoder.encodeInto(owner, encoded).written);
}
