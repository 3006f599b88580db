package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.protobuf.Empty;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.protobuf.ProtoUtils;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import java.util.function.Supplier;

/** The connection, and when to try again. */
final class Sidecar {
  /** How long an answer that is due may take, however short the patience. */
  static final long GRACE = Time.SECOND;

  static final long RETRY_PAUSE = 100 * Time.MILLISECOND;
  static final long PROBE_PERIOD = Time.SECOND;

  private static final MethodDescriptor<Empty, Empty> HEALTH_CHECK =
      MethodDescriptor.newBuilder(
              ProtoUtils.marshaller(Empty.getDefaultInstance()),
              ProtoUtils.marshaller(Empty.getDefaultInstance()))
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("grpc.health.v1.Health/Check")
          .build();

  /** How long a call goes on through an outage. */
  final long patience;

  /** The limit for an unlock, and the least that a call with a wait gives the sidecar. */
  final long shortPatience;

  /** The streams of calls that wait for a grant, which {@link #close} ends first. */
  final Set<Exchange<?>> waits = ConcurrentHashMap.newKeySet();

  /** Whatever may yet have a grant to free has a permit, and {@link #close} waits for those. */
  final Semaphore unfinished = new Semaphore(Integer.MAX_VALUE);

  private final ManagedChannel channel;
  private final AtomicLong probedAt = new AtomicLong(-PROBE_PERIOD);
  private volatile boolean isProbing;
  private volatile boolean isClosed;

  Sidecar(String address, Duration patience) {
    if (patience.isNegative()) {
      throw new IllegalArgumentException("patience " + patience + " is negative");
    }
    this.patience = Time.nanos(patience);
    this.shortPatience = Math.min(this.patience, 5 * Time.SECOND);
    this.channel = Channels.open(address);
  }

  <Q, R, T> Exchange<T> start(MethodDescriptor<Q, R> method, Q request, Function<R, T> read) {
    return start(method, new Metadata(), request, read);
  }

  <Q, R, T> Exchange<T> start(
      MethodDescriptor<Q, R> method, Metadata headers, Q request, Function<R, T> read) {
    return Exchange.start(channel, method, headers, request, read);
  }

  /** Repeats a call while the sidecar is unavailable, for as long as the patience lasts. */
  <T> T call(Supplier<Exchange<T>> attempt) throws InterruptedException {
    long started = Time.now();
    while (true) {
      Exchange<T> exchange = attempt.get();
      Exchange.Reply<T> reply = null;
      try {
        reply = exchange.next(Math.max(started + patience, Time.now() + GRACE));
      } finally {
        if (reply == null) {
          exchange.cancel();
        }
      }
      if (reply != null && reply.message() != null) {
        return reply.message();
      }
      pauseOrThrow(reply == null ? silence() : reply.error(), started + patience);
    }
  }

  /** Waits a moment if the error is an outage and there is time left to try again. */
  void pauseOrThrow(SidelockException error, long limit) throws InterruptedException {
    retryOrThrow(error, limit);
    NANOSECONDS.sleep(RETRY_PAUSE);
  }

  void retryOrThrow(SidelockException error, long limit) {
    requireOpen();
    if (!(error instanceof UnavailableException) || Time.now() >= limit) {
      throw error;
    }
    reconnect();
  }

  /** gRPC's back-off starts at a second and has no setting. */
  void reconnect() {
    channel.resetConnectBackoff();
  }

  /**
   * Whether the last probe was answered, or is still young. Those who have no deadline to reveal a
   * frozen sidecar ask every {@link #PROBE_PERIOD}, and share one probe.
   */
  boolean isAnswering() {
    long last = probedAt.get();
    long now = Time.now();
    if (now - last < PROBE_PERIOD / 2) {
      return true;
    }
    if (isProbing) {
      return false;
    }
    if (probedAt.compareAndSet(last, now)) {
      isProbing = true;
      start(HEALTH_CHECK, Empty.getDefaultInstance(), any -> any).forward(any -> isProbing = false);
    }
    return true;
  }

  boolean isClosed() {
    return isClosed;
  }

  void requireOpen() {
    if (isClosed) {
      throw new UnavailableException("the client is closed");
    }
  }

  void close() {
    isClosed = true;
    waits.forEach(Exchange::cancel);
    // An interrupted call is often followed by this, and has just begun to free its grant.
    boolean wasInterrupted = Thread.interrupted();
    try {
      if (unfinished.tryAcquire(Integer.MAX_VALUE, GRACE, NANOSECONDS)) {
        unfinished.release(Integer.MAX_VALUE);
      }
    } catch (InterruptedException again) {
      wasInterrupted = true;
    }
    channel.shutdownNow();
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  static UnavailableException silence() {
    return new UnavailableException(
        "the sidecar did not answer in time: it is frozen, or cannot reach etcd");
  }
}
