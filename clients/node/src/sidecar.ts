import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Client,
  credentials,
  type MethodDefinition,
  type ServiceError,
  status,
} from "@grpc/grpc-js";
import { BusyError, LostError, SidelockError, UnavailableError } from "./errors.js";

const RETRY_PAUSE_MS = 100;
/** How long a call without `waitMs` bears an unavailable sidecar. */
export const PATIENCE_MS = 30_000;
/** The limit for an unlock, and the least that a call with `waitMs` gives the sidecar. */
export const SHORT_PATIENCE_MS = 5_000;
/** How long an answer that is due may take. */
export const GRACE_MS = 1_000;

/** The connection. Its calls fail with `SidelockError`s. */
export class Sidecar {
  readonly #grpc: Client;
  readonly #closing = new AbortController();

  constructor(address: string) {
    setMaxListeners(0, this.#closing.signal);
    this.#grpc = new Client(target(address.trim()), credentials.createInsecure(), {
      "grpc.default_authority": "localhost",
      "grpc.enable_http_proxy": 0,
      "grpc.service_config_disable_resolution": 1,
      "grpc.initial_reconnect_backoff_ms": RETRY_PAUSE_MS,
      "grpc.max_reconnect_backoff_ms": RETRY_PAUSE_MS,
      "grpc.keepalive_time_ms": 10_000,
      "grpc.keepalive_timeout_ms": 10_000,
    });
  }

  close(): void {
    this.#closing.abort();
    this.#grpc.close();
  }

  async *stream<Q, A>(method: MethodDefinition<Q, A>, request: Q, signal?: AbortSignal) {
    this.#checkOpen();
    signal?.throwIfAborted();
    const { path, requestSerialize, responseDeserialize } = method;
    const call = this.#grpc.makeServerStreamRequest(
      path,
      asIs,
      responseDeserialize,
      requestSerialize(request),
    );
    const cancel = () => call.cancel();
    const signals = signal ? [signal, this.#closing.signal] : [this.#closing.signal];
    for (const each of signals) each.addEventListener("abort", cancel);
    // Cancelling emits an error after the loop below has stopped listening.
    call.on("error", () => {});
    try {
      yield* call as AsyncIterable<A>;
    } catch (error) {
      throw translate(error as ServiceError);
    } finally {
      cancel();
      for (const each of signals) each.removeEventListener("abort", cancel);
    }
  }

  /** Repeats the call while the sidecar is unavailable, for at most `limitMs`. */
  async call<Q, A>(method: MethodDefinition<Q, A>, request: () => Q, limitMs: number): Promise<A> {
    const { path, requestSerialize, responseDeserialize } = method;
    const deadline = Date.now() + limitMs;
    for (;;) {
      try {
        this.#checkOpen();
        return await new Promise<A>((resolve, reject) => {
          this.#grpc.makeUnaryRequest(
            path,
            asIs,
            responseDeserialize,
            requestSerialize(request()),
            { deadline },
            (error, reply) => (error ? reject(translate(error)) : resolve(reply as A)),
          );
        });
      } catch (error) {
        if (!(await this.pauseAfter(error)) || Date.now() >= deadline) throw error;
      }
    }
  }

  /** Whether to try again after `error`. If so, it waits a moment first. */
  async pauseAfter(error: unknown): Promise<boolean> {
    if (!(error instanceof UnavailableError) || this.#closing.signal.aborted) return false;
    return sleep(RETRY_PAUSE_MS, true);
  }

  #checkOpen(): void {
    if (this.#closing.signal.aborted) throw new UnavailableError("the client is closed");
  }
}

/** Requests are encoded outside gRPC, where a failure would look like a broken connection. */
const asIs = (encoded: Buffer) => encoded;

function target(address: string): string {
  if (address.startsWith("unix:")) return address;
  const match = /^(?:http:\/\/)?([^/]+:\d+)\/?$/.exec(address);
  if (!match) throw new TypeError(`address "${address}" is not host:port or unix:PATH`);
  return `dns:${match[1]}`;
}

function translate({ code, details }: ServiceError): SidelockError {
  switch (code) {
    case status.ABORTED:
      return new BusyError(details);
    case status.FAILED_PRECONDITION:
      return new LostError(details);
    // A broken connection shows as any of these.
    case status.UNAVAILABLE:
    case status.UNKNOWN:
    case status.INTERNAL:
    case status.CANCELLED:
    case status.DEADLINE_EXCEEDED:
      return new UnavailableError(details);
    default:
      return new SidelockError(details);
  }
}
