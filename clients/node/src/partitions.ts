import { AsyncResource } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { WatchShareRequest, WatchShareResponse } from "./generated/sidelock/v1/partition.js";
import { AppHold } from "./hold.js";
import { withOwner } from "./owner.js";
import { checkOptions, lockRequest } from "./requests.js";
import type { Holding } from "./session/holding.js";
import type { Session } from "./session/session.js";
import { acquire } from "./session/waiting.js";
import { checkOnRead, within } from "./signal.js";
import { RETRY_PAUSE_MS } from "./timer.js";
import { CLOSED, isOutage, toError } from "./transport/status.js";
import { PATHS } from "./transport/transport.js";
import type { Hold, Partition, PartitionsOptions } from "./types.js";
import { checkWork, refuseGenerator, runUnder, wraps } from "./work.js";

/** Before work, a lock or a join that has ended is tried again. */
const RESTART_PAUSE_MS = 1_000;

/** One call of `partitions`. It follows docs/clients/session.md. */
export class Worker {
  readonly #tasks = new Set<Promise<void>>();
  /** The numbers whose work has not ended. */
  readonly #running = new Set<number>();

  constructor(
    private readonly session: Session,
    private readonly name: string,
    private readonly count: number,
    private readonly work: (partition: Partition) => unknown,
    private readonly options: PartitionsOptions,
  ) {
    if (typeof count !== "number" || count < 1 || count >>> 0 !== count) {
      throw new TypeError("the count of partitions must be a whole number, from 1 to 16,384");
    }
    checkWork(work);
    checkOptions(options, ["ttlMs", "signal", "onQueued", "onError"]);
  }

  async run(): Promise<void> {
    const { session, options } = this;
    if (session.isClosed) throw toError(CLOSED);
    const closing = new AbortController();
    const onClose = () => closing.abort();
    session.onClose.add(onClose);
    try {
      const endings = options.signal ? [closing.signal, options.signal] : [closing.signal];
      // Partitions run side by side, so an owner that they shared would show false deadlocks.
      await withOwner("", () => within(endings, (left) => this.#stay(left)));
    } finally {
      session.onClose.delete(onClose);
      await Promise.all(this.#tasks);
    }
  }

  async #stay(left: AbortSignal): Promise<void> {
    const { ttlMs } = this.options;
    let isSpare = false;
    const onQueued: PartitionsOptions["onQueued"] = async (queued) => {
      await this.options.onQueued?.(queued);
      isSpare = true;
    };
    const join = () =>
      acquire(this.session, lockRequest(this.name, { ttlMs, onQueued, signal: left }, this.count));
    let joining: Promise<Holding> | undefined = join();
    await joining.catch((error) => {
      // A spare has joined too, and must outlast an outage as the others do.
      if (!isSpare && !left.aborted) throw error;
    });
    do {
      await this.#try(undefined, left, async () => {
        const next = joining ?? join();
        joining = undefined;
        const membership = await next;
        await runUnder(new AppHold(membership), (hold) =>
          within([left, hold.signal], (serving) => this.#serve(membership, serving)),
        );
      });
    } while (!left.aborted);
  }

  /** Keeps a task for each partition of the share, and tells them all to stop at its end. */
  async #serve(membership: Holding, serving: AbortSignal): Promise<void> {
    const stops = new Map<number, AbortController>();
    const keepOnly = (kept: Set<number>, reason?: unknown) => {
      for (const [number, stop] of stops) {
        if (kept.has(number)) continue;
        stops.delete(number);
        stop.abort(reason);
      }
    };
    // Bound, or the work would see the AsyncLocalStorage of whichever call made the connection.
    const take = AsyncResource.bind((share: WatchShareResponse) => {
      keepOnly(new Set(share.partitions));
      for (const number of share.partitions) {
        if (stops.has(number) || serving.aborted) continue;
        const stop = new AbortController();
        checkOnRead(stop.signal, () => membership.settle());
        stops.set(number, stop);
        const task = this.#own(number, share, stop.signal).finally(() => this.#tasks.delete(task));
        this.#tasks.add(task);
      }
    });
    serving.addEventListener("abort", () => keepOnly(new Set(), serving.reason));
    while (!serving.aborted) {
      await watchShare(this.session, membership.grant.handle, serving, take);
      await pause(RETRY_PAUSE_MS, serving);
    }
  }

  async #own(number: number, { namePrefix, note }: WatchShareResponse, stop: AbortSignal) {
    const options = { ttlMs: this.options.ttlMs, note, signal: stop };
    const workUnder = (hold: Hold) =>
      within([stop, hold.signal], async (owned) => {
        while (!owned.aborted)
          await this.#try(number, owned, () => this.#attempt(number, hold, owned));
      });
    while (!stop.aborted) {
      await this.#try(number, stop, async () => {
        const holding = await acquire(this.session, lockRequest(namePrefix + number, options));
        await runUnder(new AppHold(holding), workUnder);
      });
    }
  }

  async #attempt(number: number, hold: Hold, owned: AbortSignal): Promise<void> {
    // No lock keeps out this worker's own earlier work, if that has lost its hold and is slow to stop.
    if (this.#running.has(number))
      throw new Error("the partition's earlier work has not stopped yet");
    this.#running.add(number);
    const { work } = this;
    const partition = { number, fencingToken: hold.fencingToken, check: () => hold.check() };
    try {
      // A signal of its own, so that what one attempt leaves running does not go on beside the next.
      await within([owned], async (signal) =>
        refuseGenerator(await work({ ...partition, signal })),
      );
    } finally {
      this.#running.delete(number);
    }
  }

  /** Runs `step`, reports its failure unless that is just the stop, and pauses. */
  async #try(number: number | undefined, stop: AbortSignal, step: () => Promise<void>) {
    try {
      await step();
    } catch (error) {
      const isStop = stop.aborted && (error === stop.reason || wraps(error, stop.reason));
      if (!isStop && !this.session.isClosed) void this.#report(error, number);
    }
    await pause(RESTART_PAUSE_MS, stop);
  }

  async #report(error: unknown, number: number | undefined): Promise<void> {
    const warn = (failure: unknown) => {
      const who = number === undefined ? "a worker" : `partition ${number}`;
      const message = `${who} of the sidelock group ${JSON.stringify(this.name)} failed`;
      process.emitWarning(message, { detail: inspect(failure) });
    };
    try {
      await (this.options.onError ?? warn)(error, number);
    } catch (failure) {
      warn(failure);
    }
  }
}

/** Follows one stream of shares. It resolves at a break, and when `signal` aborts. */
function watchShare(
  session: Session,
  handle: string,
  signal: AbortSignal,
  take: (share: WatchShareResponse) => void,
): Promise<void> {
  return new Promise((resolve, reject) => {
    const stream = session.transport.open(PATHS.watchShare, {
      onMessage: (message) => take(WatchShareResponse.decode(message)),
      onEnd(failure) {
        signal.removeEventListener("abort", hangUp);
        if (failure && !isOutage(failure)) reject(toError(failure));
        else resolve();
      },
    });
    const hangUp = () => {
      stream.cancel();
      resolve();
    };
    signal.addEventListener("abort", hangUp);
    stream.end(WatchShareRequest.encode({ handle }).finish());
  });
}

async function pause(ms: number, signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await sleep(ms, undefined, { signal }).catch(() => {});
}
