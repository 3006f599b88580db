package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.grpc.Deadline;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.StatusRuntimeException;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.LockServiceGrpc;
import java.nio.file.Path;
import java.time.Duration;
import java.util.function.Function;
import java.util.regex.Pattern;

/** The connection, and when to try again. */
final class Sidecar {
  /** How long a call without a wait bears an unavailable sidecar. */
  static final Duration PATIENCE = Duration.ofSeconds(30);

  /** The limit for a release, and the least that a call with a wait gives the sidecar. */
  static final Duration SHORT_PATIENCE = Duration.ofSeconds(5);

  /** How long an answer that is due may take. */
  static final Duration GRACE = Duration.ofSeconds(1);

  private static final Duration RETRY_PAUSE = Duration.ofMillis(100);
  private static final Pattern HOST_PORT = Pattern.compile("(?:http://)?([^/]+:\\d+)/?");

  final ManagedChannel channel;
  final LockServiceGrpc.LockServiceBlockingStub locks;
  final ElectionServiceGrpc.ElectionServiceBlockingStub elections;

  Sidecar(String address) {
    channel =
        Grpc.newChannelBuilder(target(address.strip()), InsecureChannelCredentials.create())
            // The default for a Unix socket is its path, which HTTP/2 servers may refuse.
            .overrideAuthority("localhost")
            .proxyDetector(server -> null)
            .keepAliveTime(10, SECONDS)
            .keepAliveTimeout(10, SECONDS)
            .build();
    locks = LockServiceGrpc.newBlockingStub(channel);
    elections = ElectionServiceGrpc.newBlockingStub(channel);
  }

  /** Repeats the call while the sidecar is unavailable, for at most {@code limit}. */
  <T> T retry(Duration limit, Function<Deadline, T> call) throws InterruptedException {
    Deadline deadline = after(limit);
    while (true) {
      try {
        return call.apply(deadline);
      } catch (StatusRuntimeException failure) {
        SidelockException error = SidelockException.of(failure);
        if (!pauseAfter(error) || deadline.isExpired()) {
          throw error;
        }
      }
    }
  }

  /** Whether to try again after the error. If so, it waits a moment first. */
  boolean pauseAfter(SidelockException error) throws InterruptedException {
    if (!(error instanceof UnavailableException) || channel.isShutdown()) {
      return false;
    }
    // The back-off starts at a second and has no setting.
    channel.resetConnectBackoff();
    Thread.sleep(RETRY_PAUSE.toMillis());
    return true;
  }

  static Deadline after(Duration delay) {
    return Deadline.after(NANOSECONDS.convert(delay), NANOSECONDS);
  }

  private static String target(String address) {
    if (address.startsWith("unix:")) {
      return "unix://" + Path.of(address.substring("unix:".length())).toUri().getRawPath();
    }
    var match = HOST_PORT.matcher(address);
    if (!match.matches()) {
      throw new IllegalArgumentException(
          "address \"" + address + "\" is not host:port or unix:PATH");
    }
    return "dns:///" + match.group(1).replace("[", "%5B").replace("]", "%5D");
  }
}
