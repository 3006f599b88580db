import { toMs } from "../clock.js";
import {
  FinishRequest,
  GetRecordRequest,
  GetRecordResponse,
  OnceRecord,
} from "../generated/sidelock/v1/once.js";
import type { Queues } from "./queues.js";
import { checkDuration, checkName, DAY_MS, invalid } from "./rules.js";

const MAX_RESULT_BYTES = 4096;

/** The work that `once` has done. Its methods take a request, and return the reply. */
export class Records {
  readonly #byName = new Map<string, { result: Uint8Array; end: number }>();

  constructor(private readonly queues: Queues) {}

  get(message: Uint8Array): Uint8Array {
    const { name, keep } = GetRecordRequest.decode(message);
    checkName(name);
    checkDuration("keep", keep, [100, 366 * DAY_MS]);
    const done = this.#byName.get(name);
    if (!done || done.end <= this.queues.time) return new Uint8Array();
    checkResult(done.result);
    return GetRecordResponse.encode({
      record: OnceRecord.create({ result: done.result }),
    }).finish();
  }

  finish(message: Uint8Array): Uint8Array {
    const { handle, keep, result } = FinishRequest.decode(message);
    const { name } = this.queues.liveClaim(handle).request;
    this.#byName.set(name, { result, end: this.queues.time + toMs(keep) });
    checkResult(result);
    return new Uint8Array();
  }
}

function checkResult({ length }: Uint8Array): void {
  if (length <= MAX_RESULT_BYTES) return;
  throw invalid(
    "result",
    `was over ${MAX_RESULT_BYTES} bytes and is not kept, but the work is done`,
  );
}
