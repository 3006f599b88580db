import { UnavailableError } from "./errors.js";
import {
  ElectionState,
  ElectionServiceService as elections,
  type ObserveResponse,
} from "./generated/sidelock/v1/election.js";
import { Keeper } from "./keeper.js";
import { campaignCalls, lockCalls } from "./requests.js";
import { PATIENCE_MS, Sidecar } from "./sidecar.js";
import type {
  CampaignOptions,
  Hold,
  Leader,
  Leadership,
  LockOptions,
  Observation,
} from "./types.js";

type Work<T> = (hold: Hold) => T | Promise<T>;

/** Talks to one sidecar. Make one per process. */
export class Client implements Disposable {
  readonly #sidecar: Sidecar;

  /**
   * `address` is "host:port" or "unix:PATH". The default is $SIDELOCK_ADDR, or else
   * localhost:7420. The sidecar need not be running yet.
   */
  constructor(address?: string) {
    this.#sidecar = new Sidecar(address || process.env.SIDELOCK_ADDR || "localhost:7420");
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
    } catch (error) {
      // Work that was aborted by the loss fails with an error that wraps it.
      await hold.unlock().catch((loss) => {
        if (error instanceof Error && error.cause === loss) throw loss;
      });
      throw error;
    }
    await hold.unlock();
    return result;
  }

  /** Waits for the lock, and keeps it renewed until it is unlocked or disposed of. */
  async lock(name: string, options: LockOptions = {}): Promise<Hold> {
    return new Keeper(this.#sidecar, lockCalls(this.#sidecar, name, options)).acquire(options);
  }

  /** Waits to lead the election, as `lock` waits for a lock. Observers see `value`. */
  async campaign(
    name: string,
    value: string | Uint8Array = "",
    options: CampaignOptions = {},
  ): Promise<Leadership> {
    const keeper = new Keeper(
      this.#sidecar,
      campaignCalls(this.#sidecar, name, Buffer.from(value), options),
    );
    return Object.assign(await keeper.acquire(options), {
      resign: () => keeper.unlock(),
      proclaim: async (next: string | Uint8Array) => {
        const request = () => ({ handle: keeper.liveHandle(), value: Buffer.from(next) });
        await this.#sidecar.call(elections.proclaim, request, PATIENCE_MS);
      },
    });
  }

  /** The leader of the election, if there is one. */
  async leader(name: string): Promise<Leader | undefined> {
    return (await this.#sidecar.call(elections.leader, () => ({ name }), PATIENCE_MS)).leader;
  }

  /** Yields the state of the election at once, then on every change, until `signal` aborts. */
  async *observe(
    name: string,
    { signal }: { signal?: AbortSignal } = {},
  ): AsyncGenerator<Observation> {
    let last: Observation | undefined;
    for (;;) {
      let failure: unknown = new UnavailableError("the stream ended");
      try {
        for await (const reply of this.#sidecar.stream(elections.observe, { name }, signal)) {
          const next = observation(reply);
          if (next.state === "led" || next.state !== last?.state) yield next;
          last = next;
        }
      } catch (error) {
        failure = error;
      }
      if (signal?.aborted) return;
      if (!(failure instanceof UnavailableError)) throw failure;
      if (last?.state !== "unsure") yield { state: "unsure" };
      last = { state: "unsure" };
      if (!(await this.#sidecar.pauseAfter(failure))) return;
    }
  }

  /** Ends all calls. Holds that are still live are lost, not unlocked. */
  close(): void {
    this.#sidecar.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

function observation({ state, leader }: ObserveResponse): Observation {
  if (state === ElectionState.ELECTION_STATE_LED && leader) return { state: "led", leader };
  return { state: state === ElectionState.ELECTION_STATE_VACANT ? "vacant" : "unsure" };
}
