import {
  Client,
  credentials,
  Metadata,
  type MethodDefinition,
  type StatusObject,
  status,
} from "@grpc/grpc-js";
import { Alarm } from "./alarm.js";
import { callBlocking } from "./blocking.js";
import { type SidelockError, UnavailableError } from "./errors.js";
import { Pulse } from "./pulse.js";
import { translate } from "./status.js";

export const RETRY_PAUSE_MS = 100;
/** A running sidecar answers within this, if only to say that etcd does not. */
export const ANSWER_LIMIT_MS = 5_000;

/** Who hears a stream. `onEnd` comes once and last, and not after a hang-up. */
export interface Listener<A> {
  onMessage(message: A): void;
  onEnd(error: SidelockError | undefined): void;
}

/** An open stream. Its listener can be replaced. */
export interface Line<A> {
  listener: Listener<A> | undefined;
  hangUp(): void;
}

export const noAnswer = () => new UnavailableError("the sidecar did not answer in time");
export const clientClosed = () => new UnavailableError("the client is closed");

/** The connection. Its calls fail with `SidelockError`s. */
export class Sidecar {
  readonly patienceMs: number;
  /** The limit for an unlock, and the least that a call with `waitMs` gives the sidecar. */
  readonly shortPatienceMs: number;
  readonly waiters: Pulse;
  readonly observers: Pulse;
  /** What `close` has to end. */
  readonly onClose = new Set<() => void>();

  readonly #target: string;
  readonly #grpc: Client;
  readonly #cleanUps = new Set<Promise<unknown>>();
  #isClosed = false;
  #silentUntil = 0;

  constructor(address: string, patienceMs: number) {
    this.#target = target(address.trim());
    this.#grpc = new Client(this.#target, credentials.createInsecure(), {
      "grpc.default_authority": "localhost",
      "grpc.enable_http_proxy": 0,
      "grpc.enable_channelz": 0,
      "grpc.enable_retries": 0,
      "grpc.service_config_disable_resolution": 1,
      "grpc.initial_reconnect_backoff_ms": RETRY_PAUSE_MS,
      "grpc.max_reconnect_backoff_ms": RETRY_PAUSE_MS,
    });
    this.patienceMs = patienceMs;
    this.shortPatienceMs = Math.min(patienceMs, ANSWER_LIMIT_MS);
    const probe = (onEnd: () => void) => this.once(HEALTH_CHECK, Buffer.alloc(0), onEnd);
    this.waiters = new Pulse(probe, this.patienceMs);
    this.observers = new Pulse(probe, this.shortPatienceMs);
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  close(): void {
    this.#isClosed = true;
    for (const end of [...this.onClose]) end();
    void Promise.allSettled(this.#cleanUps).then(() => this.#grpc.close());
  }

  /** Keeps the connection open for `work`, even past `close`. */
  cleanUp(work: Promise<unknown>): void {
    const forget = () => this.#cleanUps.delete(work);
    this.#cleanUps.add(work);
    work.then(forget, forget);
  }

  open<Q, A>(
    { path, requestSerialize, responseDeserialize }: MethodDefinition<Q, A>,
    request: Q,
    listener: Listener<A>,
    header = new Metadata(),
  ): Line<A> {
    const encoded = requestSerialize(request);
    const call = this.#grpc.makeServerStreamRequest(
      path,
      asIs,
      responseDeserialize,
      encoded,
      header,
    );
    const line: Line<A> = {
      listener,
      hangUp() {
        if (line.listener) call.cancel();
        line.listener = undefined;
      },
    };
    call.on("data", (message: A) => line.listener?.onMessage(message));
    call.on("error", () => {}); // The status says the same.
    call.on("status", (end: StatusObject) => {
      const last = line.listener;
      line.listener = undefined;
      last?.onEnd(end.code === status.OK ? undefined : translate(end));
    });
    return line;
  }

  /** Makes one attempt at a call, and gives a way to cancel it, after which nothing is heard. */
  once<Q, A>(
    { path, requestSerialize, responseDeserialize }: Unary<Q, A>,
    request: Q,
    onEnd: (error: SidelockError | undefined, reply: A) => void,
  ): () => void {
    let isOpen = true;
    const encoded = requestSerialize(request);
    const call = this.#grpc.makeUnaryRequest(
      path,
      asIs,
      responseDeserialize,
      encoded,
      (error, reply) => {
        if (!isOpen) return;
        isOpen = false;
        onEnd(error ? translate(error) : undefined, reply as A);
      },
    );
    return () => {
      if (isOpen) call.cancel();
      isOpen = false;
    };
  }

  /** Makes one attempt at a call, and blocks the event loop for it. Any failure gives nothing. */
  onceBlocking<Q, A>(method: Unary<Q, A>, request: Q, limitMs: number): A | undefined {
    // A frozen sidecar must not cost the limit once for each hold.
    if (performance.now() < this.#silentUntil) return undefined;
    const reply = callBlocking(
      this.#target,
      method.path,
      method.requestSerialize(request),
      limitMs,
    );
    if (reply === "silent") this.#silentUntil = performance.now() + limitMs;
    return typeof reply === "string" ? undefined : method.responseDeserialize(reply);
  }

  /** Repeats the call while the sidecar is unavailable, for at most `limitMs`. */
  call<Q, A>(
    method: Unary<Q, A>,
    request: () => Q,
    { limitMs = this.patienceMs, outlastsClose = false } = {},
  ): Promise<A> {
    return new Promise((resolve, reject) => {
      if (this.#isClosed) throw clientClosed();
      let stopAttempt = () => {};
      let outage: SidelockError | undefined;
      const finish = () => {
        stopAttempt();
        giveUp.stop();
        this.onClose.delete(onClose);
      };
      const fail = (error: unknown) => {
        finish();
        reject(error);
      };
      const onEnd = (error: SidelockError | undefined, reply: A) => {
        if (error instanceof UnavailableError) {
          outage = error;
          stopAttempt = afterPause(attempt);
        } else if (error) {
          fail(error);
        } else {
          finish();
          resolve(reply);
        }
      };
      const attempt = () => {
        try {
          stopAttempt = this.once(method, request(), onEnd);
        } catch (error) {
          fail(error);
        }
      };
      const onClose = () => fail(clientClosed());
      const giveUp = new Alarm(() => fail(outage ?? noAnswer()));
      if (!outlastsClose) this.onClose.add(onClose);
      giveUp.set(limitMs);
      attempt();
    });
  }
}

/** Runs `retry` in a moment, and gives a way to cancel that. */
export function afterPause(retry: () => void): () => void {
  const timeout = setTimeout(retry, RETRY_PAUSE_MS);
  return () => clearTimeout(timeout);
}

export type Unary<Q, A> = Pick<
  MethodDefinition<Q, A>,
  "path" | "requestSerialize" | "responseDeserialize"
>;

/** Requests are encoded outside gRPC, where a failure would look like a broken connection. */
const asIs = (encoded: Buffer) => encoded;

const HEALTH_CHECK = {
  path: "/grpc.health.v1.Health/Check",
  requestSerialize: asIs,
  responseDeserialize: asIs,
};

function target(address: string): string {
  if (/^unix:./.test(address)) return address;
  const [, host, port] = /^(?:http:\/\/)?([^/\s]*):(\d+)\/?$/.exec(address) ?? [];
  if (!(Number(port) > 0 && Number(port) < 2 ** 16)) {
    throw new TypeError(`address "${address}" is not host:port or unix:PATH`);
  }
  return `dns:${host || "localhost"}:${port}`;
}
