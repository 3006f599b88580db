import { isUint8Array } from "node:util/types";
import { call } from "./call.js";
import { now, toDuration } from "./clock.js";
import {
  FinishRequest,
  GetRecordRequest,
  GetRecordResponse,
} from "./generated/sidelock/v1/once.js";
import { AppHold } from "./hold.js";
import { checkMs, checkOptions, lockRequest } from "./requests.js";
import type { Session } from "./session/session.js";
import { acquire, patienceOf } from "./session/waiting.js";
import { PATHS } from "./transport/transport.js";
import type { OnceOptions, Outcome, Result } from "./types.js";
import { checkWork, refuseGenerator, runUnder, type Work } from "./work.js";

/** Enough for the sidecar to see that a result is too large, and to record the work without it. */
const MAX_SENT_BYTES = 4097;
const OPTIONS = ["ttlMs", "waitMs", "maxHoldMs", "signal", "onQueued", "owner", "note"] as const;
const BAD_RESULT =
  "the work is recorded as done, but with no result: it must return a string, a Uint8Array or nothing";

/** Follows docs/clients/session.md. */
export async function once(
  session: Session,
  name: string,
  keepMs: number,
  work: Work<Result>,
  options: OnceOptions,
): Promise<Outcome> {
  checkMs("keepMs", keepMs);
  checkWork(work);
  checkOptions(options, [...OPTIONS]);
  const request = lockRequest(name, { ...options, guard: true });
  const keep = toDuration(keepMs);
  const { waitMs, signal } = request;
  const began = now();
  const waitLeft = () => (waitMs && waitMs > 0 ? Math.max(waitMs - (now() - began), 0) : waitMs);
  const recorded = async (): Promise<Outcome | undefined> => {
    const question = () => GetRecordRequest.encode({ name, keep }).finish();
    const patienceMs = patienceOf(session, waitLeft());
    const reply = await call(session, PATHS.getRecord, question, signal, patienceMs);
    const { record } = GetRecordResponse.decode(reply);
    return record && { ran: false, result: Buffer.from(record.result) };
  };

  let outcome = await recorded();
  if (outcome) return outcome;
  const holding = await acquire(session, { ...request, waitMs: waitLeft() });
  return runUnder(new AppHold(holding), async (hold) => {
    outcome = await recorded(); // The last holder may have done the work.
    if (outcome) return outcome;
    hold.check();
    const value = refuseGenerator(await work(hold)) ?? "";
    // Work that was told to stop may have returned normally, halfway.
    hold.check();
    signal?.throwIfAborted();

    // Work that succeeded must not run again, whatever it returned.
    const isBytes = typeof value === "string" || isUint8Array(value);
    const result = Buffer.from(isBytes ? value : "");
    const done = { handle: holding.grant.handle, keep, result: result.subarray(0, MAX_SENT_BYTES) };
    await call(session, PATHS.finish, () => FinishRequest.encode(done).finish());
    if (!isBytes) throw new TypeError(BAD_RESULT);
    outcome = { ran: true, result };
    return outcome;
  }).catch((error) => {
    if (outcome) return outcome; // Once the work is recorded, a loss no longer matters.
    throw error;
  });
}
