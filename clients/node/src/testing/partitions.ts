import { type LockRequest, Mode } from "../generated/sidelock/v1/lock.js";
import { WatchShareRequest, WatchShareResponse } from "../generated/sidelock/v1/partition.js";
import type { Queues } from "./queues.js";
import { checkSize, invalid, lost, type Refusal } from "./rules.js";
import type { Service } from "./services.js";
import type { Ticket } from "./ticket.js";

const MAX_PARTITIONS = 16_384;
const FOLDER = "/partitions/";
const WORKERS = "workers";

/** The lock that a request with `partitions` stands for. */
export function membershipOf({ name, partitions }: LockRequest): Partial<LockRequest> {
  if (partitions > MAX_PARTITIONS) {
    throw invalid(
      "partitions",
      `is ${partitions}, and a group has 1 to ${MAX_PARTITIONS} partitions`,
    );
  }
  checkSize("name", name, 512 - FOLDER.length - WORKERS.length);
  return { name: name + FOLDER + WORKERS, mode: Mode.MODE_SEMAPHORE, limit: partitions };
}

export function shareWatcher(
  queues: Queues,
  send: (message: Uint8Array) => void,
  fail: (refusal: Refusal) => void,
): Service {
  let own: Ticket;
  let lastWorkers = "";
  const report = () => {
    if (own.state !== "held") {
      queues.watchers.delete(report);
      return fail(lost("ended"));
    }
    const { name, partitions: count } = own.request;
    const workers = queues.holders(name);
    const tokens = workers.map(({ token }) => token).join();
    if (tokens === lastWorkers) return;
    lastWorkers = tokens;
    deal(count, workers);
    const namePrefix = name.slice(0, -WORKERS.length);
    const note = `1 of ${count}, for worker ${own.token}`;
    send(WatchShareResponse.encode({ partitions: own.share, namePrefix, note }).finish());
  };
  return {
    read(message) {
      own = queues.liveClaim(WatchShareRequest.decode(message).handle).ticket;
      queues.watchers.add(report);
      return undefined;
    },
    end: () => queues.watchers.delete(report),
  };
}

/** Evens out the shares, and moves only what it has to. The oldest get the odd partitions. */
function deal(count: number, workers: Ticket[]): void {
  const quota = (rank: number) => Math.ceil((count - rank) / workers.length);
  for (const [rank, { share }] of workers.entries()) share.splice(quota(rank));
  const taken = new Set(workers.flatMap(({ share }) => share));
  let next = 0;
  for (const [rank, { share }] of workers.entries()) {
    for (; share.length < quota(rank); next++) if (!taken.has(next)) share.push(next);
    share.sort((a, b) => a - b);
  }
}
