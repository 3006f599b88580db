/** The base of all errors, and itself the refusal of a bad request or one past a limit. */
export class SidelockError extends Error {
  override name = "SidelockError";
}

/** `waitMs` ran out. */
export class BusyError extends SidelockError {
  override name = "BusyError";
}

/** The hold or the place in the queue is gone. Stop the work. */
export class LostError extends SidelockError {
  override name = "LostError";
}

/** The sidecar or etcd stayed out of reach. */
export class UnavailableError extends SidelockError {
  override name = "UnavailableError";
}
