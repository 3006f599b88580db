import { now } from "../clock.js";
import type { ExtendRequest } from "../generated/sidelock/v1/lock.js";
import type { Event, Failure } from "../generated/sidelock/v1/session.js";
import { CLOSED, isOutage, NO_ANSWER, toError } from "../transport/status.js";
import { deadlineOf, type Holding } from "./holding.js";
import { type Action, type Entry, Rank } from "./session.js";

/** Gives a hold new durations, for as long as it is live and the patience lasts. */
export function extend(holding: Holding, change: Omit<ExtendRequest, "handle">): Promise<void> {
  return new Promise((resolve, reject) => {
    const { session } = holding;
    holding.check();
    if (session.refusal) throw toError(session.refusal);
    const time = now();
    const since = session.timer.mark(time);
    let outage = NO_ANSWER;
    const fail = (error: unknown) => {
      session.remove(entry);
      reject(error);
    };
    const onFailure = (failure: Failure) => {
      outage = failure;
      if (!isOutage(failure)) fail(toError(failure));
    };
    const entry: Entry = {
      id: session.newId(),
      rank: Rank.Holder,
      action(time): Action | undefined {
        if (holding.isValidAt(time)) return { extend: { ...change, handle: holding.grant.handle } };
        session.retry(entry);
        return undefined;
      },
      hear({ valid, lost, error }: Event) {
        const failure = lost ?? error;
        if (failure) {
          onFailure(failure);
          session.retry(entry);
        } else if (valid) {
          holding.raise(deadlineOf(valid));
          session.remove(entry);
          if (holding.ending) reject(holding.ending);
          else resolve();
        }
      },
      look(time) {
        const due = session.timer.giveUpAt(since, session.patienceMs);
        if (holding.ending || time >= due) fail(holding.ending ?? toError(outage));
        return due;
      },
      onBreak: onFailure,
      onClose: () => fail(toError(CLOSED)),
    };
    session.start(entry, time);
  });
}
