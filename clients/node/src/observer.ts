import { setTimeout as sleep } from "node:timers/promises";
import { now } from "./clock.js";
import { UnavailableError } from "./errors.js";
import {
  ElectionState,
  ObserveRequest,
  ObserveResponse,
} from "./generated/sidelock/v1/election.js";
import type { Failure } from "./generated/sidelock/v1/session.js";
import { type Entry, Rank, type Session } from "./session/session.js";
import { RETRY_PAUSE_MS } from "./timer.js";
import { CLOSED, NO_ANSWER, toError } from "./transport/status.js";
import { PATHS } from "./transport/transport.js";
import type { Observation } from "./types.js";

/** Follows an election across broken streams. */
export async function* observe(
  session: Session,
  name: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<Observation> {
  let last: Observation["state"] | undefined;
  while (!signal?.aborted) {
    try {
      if (session.isClosed) throw toError(CLOSED);
      for await (const next of states(session, name, signal)) {
        if (next.state === "led" || next.state !== last) yield next;
        last = next.state;
      }
    } catch (error) {
      if (signal?.aborted) return;
      if (!(error instanceof UnavailableError)) throw error;
    }
    if (last !== "unsure") yield { state: "unsure" };
    last = "unsure";
    if (session.isClosed) return;
    await sleep(RETRY_PAUSE_MS);
  }
}

/** The states on one stream, which always ends in an error. A slow reader gets only the newest. */
async function* states(session: Session, name: string, signal: AbortSignal | undefined) {
  let newest: Observation | undefined;
  let failure: Failure | undefined;
  let wake = () => {};
  const end = (cause = NO_ANSWER) => {
    if (failure) return;
    failure = cause;
    stream.cancel();
    session.remove(entry);
    signal?.removeEventListener("abort", stop);
    wake();
  };
  const stop = () => end();
  const stream = session.transport.open(PATHS.observe, {
    onMessage(message) {
      newest = observation(ObserveResponse.decode(message));
      wake();
    },
    onEnd: end,
  });
  // A quiet election looks like a frozen sidecar. The session's pings tell them apart.
  const started = session.timer.mark(now());
  const entry: Entry = {
    id: session.newId(),
    rank: Rank.Waiter,
    action: () => undefined,
    hear() {},
    look(time) {
      const since = Math.max(session.silentSince ?? Infinity, started);
      const due = session.timer.giveUpAt(since, session.shortPatienceMs);
      if (time >= due) end();
      return due;
    },
    onBreak: end,
    onClose: stop,
  };
  stream.end(ObserveRequest.encode({ name }).finish());
  signal?.addEventListener("abort", stop);
  session.start(entry, now());
  try {
    while (!failure) {
      const next = newest;
      newest = undefined;
      if (next) yield next;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
    throw toError(failure);
  } finally {
    end();
  }
}

function observation({ state, leader }: ObserveResponse): Observation {
  if (state === ElectionState.ELECTION_STATE_LED && leader) return { state: "led", leader };
  return { state: state === ElectionState.ELECTION_STATE_VACANT ? "vacant" : "unsure" };
}
