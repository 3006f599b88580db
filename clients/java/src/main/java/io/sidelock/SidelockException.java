package io.sidelock;

import io.grpc.StatusRuntimeException;

/** The base of all errors, and itself the refusal of a bad request or one past a limit. */
public class SidelockException extends RuntimeException {
  private static final long serialVersionUID = 1;

  SidelockException(String message) {
    super(message);
  }

  static SidelockException of(StatusRuntimeException failure) {
    String message = failure.getStatus().getDescription();
    return switch (failure.getStatus().getCode()) {
      case ABORTED -> new BusyException(message);
      case FAILED_PRECONDITION -> new LostException(message);
      // A broken connection shows as any of these.
      case UNAVAILABLE, UNKNOWN, INTERNAL, CANCELLED, DEADLINE_EXCEEDED ->
          new UnavailableException(
              failure.getCause() == null
                  ? message
                  : message + ": " + failure.getCause().getMessage());
      default -> new SidelockException(message);
    };
  }
}
