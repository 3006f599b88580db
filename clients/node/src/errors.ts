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
  /**
   * The sidecar's cause, such as "key_removed". Or it is "expired" if the validity ran out by this
   * process's clock, or "closed" if the client was closed.
   */
  declare cause: string;

  constructor(message?: string, options?: ErrorOptions) {
    super(message, { cause: "ended", ...options });
  }
}

/** The sidecar or etcd stayed out of reach. */
export class UnavailableError extends SidelockError {
  override name = "UnavailableError";
}
