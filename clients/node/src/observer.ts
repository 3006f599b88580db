import { setTimeout as sleep } from "node:timers/promises";
import { type SidelockError, UnavailableError } from "./errors.js";
import {
  ElectionState,
  ElectionServiceService as elections,
  type ObserveResponse,
} from "./generated/sidelock/v1/election.js";
import { noAnswer, RETRY_PAUSE_MS, type Sidecar } from "./sidecar.js";
import type { Observation } from "./types.js";

/** Follows an election across broken streams. */
export async function* observe(
  sidecar: Sidecar,
  name: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<Observation> {
  let last: Observation["state"] | undefined;
  while (!signal?.aborted) {
    try {
      if (sidecar.isClosed) throw noAnswer();
      for await (const next of states(sidecar, name, signal)) {
        if (next.state === "led" || next.state !== last) yield next;
        last = next.state;
      }
    } catch (error) {
      if (signal?.aborted) return;
      if (!(error instanceof UnavailableError)) throw error;
    }
    if (last !== "unsure") yield { state: "unsure" };
    last = "unsure";
    if (sidecar.isClosed) return;
    await sleep(RETRY_PAUSE_MS);
  }
}

/** The states on one stream, which always ends in an error. A slow reader gets only the newest. */
async function* states(sidecar: Sidecar, name: string, signal: AbortSignal | undefined) {
  let newest: Observation | undefined;
  let failure: SidelockError | undefined;
  let wake = () => {};
  const onMessage = (reply: ObserveResponse) => {
    newest = observation(reply);
    wake();
  };
  const onEnd = (error?: SidelockError) => {
    failure ??= error ?? noAnswer();
    release();
    wake();
  };
  const stop = () => onEnd();
  const line = sidecar.open(elections.observe, { name }, { onMessage, onEnd });
  const release = () => {
    line.hangUp();
    sidecar.observers.unwatch(stop);
    sidecar.onClose.delete(stop);
    signal?.removeEventListener("abort", stop);
  };
  sidecar.observers.watch(stop);
  sidecar.onClose.add(stop);
  signal?.addEventListener("abort", stop);
  try {
    while (!failure) {
      const next = newest;
      newest = undefined;
      if (next) yield next;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
    throw failure;
  } finally {
    release();
  }
}

function observation({ state, leader }: ObserveResponse): Observation {
  if (state === ElectionState.ELECTION_STATE_LED && leader) return { state: "led", leader };
  return { state: state === ElectionState.ELECTION_STATE_VACANT ? "vacant" : "unsure" };
}
