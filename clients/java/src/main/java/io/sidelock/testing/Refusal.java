package io.sidelock.testing;

import com.google.protobuf.Any;
import com.google.rpc.Code;
import com.google.rpc.ErrorInfo;
import com.google.rpc.Status;
import io.grpc.protobuf.StatusProto;
import io.sidelock.v1.Failure;
import java.util.Locale;

/** A failure of the fake, in the sidecar's words. */
final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1;

  final Failure failure;

  Refusal(Code code, String reason, String message) {
    this(failure(code, reason, message));
  }

  private Refusal(Failure.Builder failure) {
    super(failure.getMessage(), null, false, false);
    this.failure = failure.build();
  }

  static Refusal invalid(String field, String problem) {
    String message = "`" + field + "` " + problem;
    return new Refusal(Code.INVALID_ARGUMENT, field.toUpperCase(Locale.ROOT), message);
  }

  static Refusal lost(String cause) {
    String message = "the lock is lost: " + cause + "; stop the work, then lock again";
    return new Refusal(
        failure(Code.FAILED_PRECONDITION, "LOCK_LOST", message).putMetadata("cause", cause));
  }

  static Refusal unavailable() {
    return new Refusal(Code.UNAVAILABLE, "STORE_UNAVAILABLE", "the fake is unavailable");
  }

  RuntimeException toStatus() {
    var info =
        ErrorInfo.newBuilder()
            .setDomain("sidelock")
            .setReason(failure.getReason())
            .putAllMetadata(failure.getMetadataMap());
    var status = Status.newBuilder().setCode(failure.getCode()).setMessage(getMessage());
    return StatusProto.toStatusRuntimeException(status.addDetails(Any.pack(info.build())).build());
  }

  private static Failure.Builder failure(Code code, String reason, String message) {
    return Failure.newBuilder().setCode(code.getNumber()).setReason(reason).setMessage(message);
  }
}
