import type { Grant } from "./generated/sidelock/v1/lock.js";
import { uptime } from "./uptime.js";

/** Allows for clocks that are rounded, read a moment apart or drift, at this cost in validity. */
const CLOCK_SLACK_MS = 5;
/** The most validity that a new hold gives up to save a KeepAlive. */
const LOOSE_START_MS = 100;

/**
 * Works out until when a hold may be trusted, by `uptime()`.
 *
 * The sidecar's wall clock may differ from ours, and a grant may have sat in a buffer. But a grant
 * that answers a request was sent after that request. This ties one reading of the sidecar's clock
 * to a moment of ours that is no later, and renewals are dated from that pair.
 */
export class Validity {
  deadline = -Infinity;
  /** The most that the sidecar's clock can be ahead of ours. */
  #offset = Infinity;

  get isOverdue(): boolean {
    return uptime() >= this.deadline;
  }

  /** Takes a grant that answers a request sent at `asked`. */
  answered(grant: Grant, asked: number): void {
    const sent = sendTime(grant) - this.#offset;
    // Keep the old offset only if it is both tighter and still possible.
    if (sent < asked || sent > uptime()) {
      this.#offset = sendTime(grant) - asked + CLOCK_SLACK_MS;
    }
    this.#extend(asked, grant);
  }

  /**
   * Takes a grant that came unasked. It is "doubtful" if a step of the sidecar's clock may have
   * spoilt its date, which only a new request can settle.
   */
  renewed(grant: Grant): "sure" | "doubtful" {
    const sent = sendTime(grant) - this.#offset;
    const age = uptime() - sent;
    if (age >= 0) this.#extend(sent, grant);
    return age < 0 || age > validFor(grant) / 4 ? "doubtful" : "sure";
  }

  #extend(sent: number, grant: Grant): void {
    this.deadline = Math.max(this.deadline, sent + validFor(grant));
  }
}

export function isPrompt(grant: Grant, asked: number): boolean {
  return uptime() - asked < Math.min(validFor(grant) / 4, LOOSE_START_MS);
}

/** By the sidecar's clock. */
function sendTime(grant: Grant): number {
  return (grant.expireTime?.getTime() ?? 0) - validFor(grant);
}

function validFor({ validFor }: Grant): number {
  return validFor ? validFor.seconds * 1000 + validFor.nanos / 1e6 : 0;
}
