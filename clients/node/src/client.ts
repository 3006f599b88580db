import { call } from "./call.js";
import {
  LeaderRequest,
  LeaderResponse,
  ProclaimRequest,
} from "./generated/sidelock/v1/election.js";
import { CheckTokenRequest, CheckTokenResponse } from "./generated/sidelock/v1/inspect.js";
import { AppHold } from "./hold.js";
import { observe } from "./observer.js";
import { bytesOf, campaignRequest, checkName, checkOptions, lockRequest } from "./requests.js";
import { Session } from "./session/session.js";
import { acquire } from "./session/waiting.js";
import { transportTo } from "./transport/address.js";
import { PATHS } from "./transport/transport.js";
import type {
  CampaignOptions,
  ClientOptions,
  Hold,
  Leader,
  Leadership,
  LockOptions,
  Observation,
} from "./types.js";

const DEFAULT_PATIENCE_MS = 30_000;

type Work<T> = (hold: Hold) => T | Promise<T>;

/** Talks to one sidecar. Make one per process. */
export class Client implements Disposable {
  readonly #session: Session;

  /**
   * `address` is "host:port" or "unix:PATH". The default is $SIDELOCK_ADDR, or else
   * localhost:7420. The sidecar need not be running yet.
   */
  constructor(address?: string, options: ClientOptions = {}) {
    if (typeof options !== "object") throw new TypeError("pass options as in { patienceMs: 1000 }");
    const { patienceMs = DEFAULT_PATIENCE_MS, ...others } = options;
    const [unknown] = Object.keys(others);
    if (unknown) throw new TypeError(`unknown option "${unknown}"; there is only patienceMs`);
    if (typeof patienceMs !== "number" || !(patienceMs > 0)) {
      throw new TypeError("patienceMs must be a positive number of milliseconds");
    }
    if (address && typeof address !== "string") {
      throw new TypeError("the address must be a string; options come second");
    }
    const chosen = address || process.env.SIDELOCK_ADDR || "localhost:7420";
    this.#session = new Session(transportTo(chosen.trim()), patienceMs);
  }

  /** Runs `work` under the lock. Rejects with `LostError` if the lock was lost meanwhile. */
  withLock<T>(name: string, work: Work<T>): Promise<T>;
  withLock<T>(name: string, options: LockOptions, work: Work<T>): Promise<T>;
  async withLock<T>(name: string, ...rest: [Work<T>] | [LockOptions, Work<T>]): Promise<T> {
    const [options, work] = rest.length === 1 ? [{}, rest[0]] : rest;
    if (typeof work !== "function") throw new TypeError("the last argument must be a function");
    const hold = await this.lock(name, options);
    let result: T;
    try {
      result = await work(hold);
      if (isGenerator(result)) {
        throw new TypeError(
          "a generator would run after the unlock; call lock() inside it instead",
        );
      }
    } catch (error) {
      // Work that was aborted by the loss fails with an error that wraps it.
      await hold.unlock().catch((loss) => {
        if ((error as Error | undefined)?.cause === loss) throw loss;
      });
      throw error;
    }
    await hold.unlock();
    return result;
  }

  /** Waits for the lock, and keeps it renewed until it is unlocked or disposed of. */
  async lock(name: string, options: LockOptions = {}): Promise<Hold> {
    return new AppHold(await acquire(this.#session, lockRequest(name, options)));
  }

  /** Waits to lead the election, as `lock` waits for a lock. Observers see `value`. */
  async campaign(
    name: string,
    value: string | Uint8Array = "",
    options: CampaignOptions = {},
  ): Promise<Leadership> {
    const holding = await acquire(this.#session, campaignRequest(name, value, options));
    const hold = new AppHold(holding);
    return Object.assign(hold, {
      resign: () => hold.unlock(),
      proclaim: async (next: string | Uint8Array) => {
        const request = { handle: holding.grant.handle, value: bytesOf(next) };
        await call(this.#session, PATHS.proclaim, () => {
          holding.check();
          return ProclaimRequest.encode(request).finish();
        });
      },
    });
  }

  /** The leader of the election, if there is one. */
  async leader(name: string): Promise<Leader | undefined> {
    checkName(name);
    const request = LeaderRequest.encode({ name }).finish();
    return LeaderResponse.decode(await call(this.#session, PATHS.leader, () => request)).leader;
  }

  /** Yields the state of the election at once, then on every change, until `signal` aborts. */
  observe(name: string, options: { signal?: AbortSignal } = {}): AsyncGenerator<Observation> {
    checkName(name);
    checkOptions(options, ["signal"]);
    return observe(this.#session, name, options.signal);
  }

  /** Whether the token holds the lock now. The hold can end right after the answer. */
  async check(name: string, token: number | bigint | string): Promise<boolean> {
    if (!/^\d+$/.test(String(token)) || !Number.isSafeInteger(Number(token))) {
      throw new TypeError("the token must be a whole number, as a grant gave it");
    }
    checkName(name);
    const request = CheckTokenRequest.encode({ name, fencingToken: Number(token) }).finish();
    const reply = await call(this.#session, PATHS.checkToken, () => request);
    return CheckTokenResponse.decode(reply).held;
  }

  /** Ends all calls. Holds that are still live are lost, not unlocked. */
  close(): void {
    this.#session.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

function isGenerator(value: unknown): boolean {
  return /^\[object (Async)?Generator\]$/.test(Object.prototype.toString.call(value));
}
