import { call } from "./call.js";
import {
  LeaderRequest,
  LeaderResponse,
  ProclaimRequest,
} from "./generated/sidelock/v1/election.js";
import { CheckTokenRequest, CheckTokenResponse } from "./generated/sidelock/v1/inspect.js";
import { AppHold } from "./hold.js";
import { observe } from "./observer.js";
import { once } from "./once.js";
import { Worker } from "./partitions.js";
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
  OnceOptions,
  Outcome,
  Partition,
  PartitionsOptions,
  Result,
} from "./types.js";
import { checkWork, runUnder, type Work } from "./work.js";

const DEFAULT_PATIENCE_MS = 30_000;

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
    checkWork(work);
    return runUnder(await this.lock(name, options), work);
  }

  /** Waits for the lock, and keeps it renewed until it is unlocked or disposed of. */
  async lock(name: string, options: LockOptions = {}): Promise<Hold> {
    return new AppHold(await acquire(this.#session, lockRequest(name, options)));
  }

  /**
   * Joins a group of workers who share `count` partitions, and runs `work` for each that this one
   * owns. A partition stays locked until its work has ended. Work that ends before its `signal`
   * aborts is started again after a second.
   *
   * Rejects only if it cannot join at first. To leave, abort the `signal` of `options` or close the
   * client. It then resolves once all work has ended.
   */
  async partitions(
    name: string,
    count: number,
    work: (partition: Partition) => unknown,
    options: PartitionsOptions = {},
  ): Promise<void> {
    await new Worker(this.#session, name, count, work, options).run();
  }

  /**
   * Runs `work` unless it has succeeded within the last `keepMs`, and waits for whoever is running
   * it now. It runs as in `withLock`, and returns up to 4,096 bytes for all callers. If it fails, or
   * its lock is lost or `signal` aborts before it returns, nothing is recorded and the next caller
   * runs it.
   */
  once(
    name: string,
    keepMs: number,
    work: Work<Result>,
    options: OnceOptions = {},
  ): Promise<Outcome> {
    return once(this.#session, name, keepMs, work, options);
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
