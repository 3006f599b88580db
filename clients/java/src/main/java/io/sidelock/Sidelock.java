package io.sidelock;

import com.google.protobuf.ByteString;
import io.grpc.Context;
import io.grpc.StatusRuntimeException;
import io.sidelock.v1.LeaderRequest;
import io.sidelock.v1.ObserveRequest;
import io.sidelock.v1.ObserveResponse;
import java.util.Iterator;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;

/**
 * Fair, fenced locks and leader election through one sidecar, which need not be running yet. It is
 * thread-safe; make one per process. Interrupt a thread to cancel its call.
 */
public final class Sidelock implements AutoCloseable {
  private final Sidecar sidecar;

  /** Talks to the sidecar at $SIDELOCK_ADDR, or else at localhost:7420. */
  public Sidelock() {
    this(
        Optional.ofNullable(System.getenv("SIDELOCK_ADDR"))
            .filter(address -> !address.isEmpty())
            .orElse("localhost:7420"));
  }

  /** Talks to the sidecar at "host:port" or "unix:PATH". */
  public Sidelock(String address) {
    sidecar = new Sidecar(address);
  }

  /** Waits for an exclusive lock, for as long as it takes. */
  public Hold lock(String name) throws InterruptedException {
    return lock(name, new Options());
  }

  /** Waits for the lock, and keeps it renewed until the hold is closed. */
  public Hold lock(String name, Options options) throws InterruptedException {
    return new Hold(new Keeper(sidecar, new Calls.Lock(sidecar), name, options));
  }

  /** Waits to lead the election, for as long as it takes. Observers see {@code value}. */
  public Leadership campaign(String name, byte[] value) throws InterruptedException {
    return campaign(name, value, new Options());
  }

  /** Waits to lead the election, as {@link #lock} waits for a lock. */
  public Leadership campaign(String name, byte[] value, Options options)
      throws InterruptedException {
    var others = options.request.toBuilder().clearTtl().clearWait().clearReleaseOnDisconnect();
    if (!others.getAllFields().isEmpty()) {
      throw new IllegalArgumentException(
          "a campaign takes only ttl, waitAtMost and releaseOnDisconnect");
    }
    var calls = new Calls.Campaign(sidecar, ByteString.copyFrom(value));
    return new Leadership(sidecar, new Keeper(sidecar, calls, name, options));
  }

  /** The leader of the election, if there is one. */
  public Optional<Leader> leader(String name) throws InterruptedException {
    var request = LeaderRequest.newBuilder().setName(name).build();
    var reply =
        sidecar.retry(
            Sidecar.PATIENCE, limit -> sidecar.elections.withDeadline(limit).leader(request));
    return reply.hasLeader() ? Optional.of(Leader.of(reply.getLeader())) : Optional.empty();
  }

  /**
   * Passes the state of the election to {@code listener} at once, then on every change. It blocks,
   * and calls the listener on this thread, until that is interrupted or the client is closed.
   */
  public void observe(String name, Consumer<Observation> listener) throws InterruptedException {
    var request = ObserveRequest.newBuilder().setName(name).build();
    var last = new AtomicReference<Observation>();
    Consumer<Observation> report =
        next -> {
          if (!next.equals(last.getAndSet(next))) {
            listener.accept(next);
          }
        };
    SidelockException error;
    do {
      error = follow(request, report);
      if (Thread.interrupted()) {
        throw new InterruptedException();
      }
      if (!(error instanceof UnavailableException)) {
        throw error;
      }
      report.accept(Observation.UNSURE);
    } while (sidecar.pauseAfter(error));
  }

  /** Ends all calls. Holds that are still live are lost, not freed. */
  @Override
  public void close() {
    sidecar.channel.shutdownNow();
  }

  /** Reports the states on one stream, and returns why it ended. */
  private SidelockException follow(ObserveRequest request, Consumer<Observation> report) {
    try (var call = Context.ROOT.withCancellation()) {
      Iterator<ObserveResponse> replies;
      Context caller = call.attach();
      try {
        replies = sidecar.elections.observe(request);
      } finally {
        call.detach(caller);
      }
      while (true) {
        try {
          if (!replies.hasNext()) {
            return new UnavailableException("the stream ended");
          }
        } catch (StatusRuntimeException failure) {
          return SidelockException.of(failure);
        }
        // The listener may make gRPC calls too, whose errors and context are not this stream's.
        report.accept(Observation.of(replies.next()));
      }
    }
  }
}
