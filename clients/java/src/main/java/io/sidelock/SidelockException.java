package io.sidelock;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import io.sidelock.v1.Failure;

/** The base of all errors, and itself the refusal of a bad request or one past a limit. */
public class SidelockException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** For your own tests. */
  public SidelockException(String message) {
    super(message);
  }

  /** The same error, with the calling thread's stack. */
  SidelockException copy() {
    return new SidelockException(getMessage());
  }

  static SidelockException of(Failure failure) {
    String message = failure.getMessage();
    return switch (Status.fromCodeValue(failure.getCode()).getCode()) {
      case ABORTED -> new BusyException(message);
      case FAILED_PRECONDITION ->
          new LostException(message, failure.getMetadataOrDefault("cause", "ended"));
      case UNAVAILABLE -> new UnavailableException(message);
      default -> new SidelockException(message);
    };
  }

  static SidelockException of(Status status, Metadata trailers) {
    String message = status.getDescription();
    return switch (status.getCode()) {
      case OK -> new UnavailableException("the sidecar ended the stream");
      case ABORTED -> new BusyException(message);
      case FAILED_PRECONDITION -> new LostException(message, causeOfLoss(status, trailers));
      case UNIMPLEMENTED ->
          new SidelockException(
              "the sidecar is too old for this client, so upgrade it: " + message);
      // A broken connection shows as any of these.
      case UNAVAILABLE, UNKNOWN, INTERNAL, CANCELLED, DEADLINE_EXCEEDED ->
          new UnavailableException(
              status.getCause() == null
                  ? message
                  : message + ": " + status.getCause().getMessage());
      default -> new SidelockException(message != null ? message : status.getCode().name());
    };
  }

  private static String causeOfLoss(Status status, Metadata trailers) {
    for (Any detail : StatusProto.fromStatusAndTrailers(status, trailers).getDetailsList()) {
      try {
        return detail.unpack(ErrorInfo.class).getMetadataOrDefault("cause", "ended");
      } catch (InvalidProtocolBufferException anotherKind) {
        // Later versions may add other details.
      }
    }
    return "ended";
  }
}
