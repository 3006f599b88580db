import { now } from "./clock.js";
import type { Session } from "./session/session.js";
import { RETRY_PAUSE_MS, Timer } from "./timer.js";
import { CLOSED, isOutage, NO_ANSWER, toError } from "./transport/status.js";
import type { Stream } from "./transport/transport.js";

/** Makes a call beside the session, and repeats it through an outage for the patience. */
export function call(
  session: Session,
  path: string,
  request: () => Uint8Array,
  signal?: AbortSignal,
  patienceMs = session.patienceMs,
): Promise<Uint8Array> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    if (session.isClosed) throw toError(CLOSED);
    let stream: Stream | undefined;
    let outage = NO_ANSWER;
    let retryAt = Infinity;
    const finish = () => {
      stream?.cancel();
      timer.stop();
      session.onClose.delete(onClose);
      signal?.removeEventListener("abort", onAbort);
    };
    const fail = (error: unknown) => {
      finish();
      reject(error);
      return Infinity;
    };
    const onClose = () => fail(toError(CLOSED));
    const onAbort = () => fail(signal?.reason);
    const attempt = (message: Uint8Array) => {
      let reply: Uint8Array | undefined;
      stream = session.transport.open(path, {
        onMessage(message) {
          reply = message;
        },
        onEnd(failure) {
          if (failure && !isOutage(failure)) return fail(toError(failure));
          if (reply && !failure) {
            finish();
            return resolve(reply);
          }
          outage = failure ?? NO_ANSWER;
          retryAt = now() + RETRY_PAUSE_MS;
          timer.wakeBy(retryAt);
        },
      });
      stream.end(message);
    };
    const timer: Timer = new Timer((time) => {
      const due = timer.giveUpAt(since, patienceMs);
      if (time >= due) return fail(toError(outage));
      if (time < retryAt) return Math.min(due, retryAt);
      retryAt = Infinity;
      try {
        attempt(request());
      } catch (error) {
        return fail(error);
      }
      return due;
    });
    const since = timer.mark(now());
    attempt(request());
    session.onClose.add(onClose);
    signal?.addEventListener("abort", onAbort);
    timer.wakeBy(since + patienceMs);
  });
}
