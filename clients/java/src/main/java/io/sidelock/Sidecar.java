package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.grpc.CallOptions;
import io.grpc.Context;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.sidelock.v1.SessionServiceGrpc;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;

/** The connection, and the calls that are not part of the session. */
final class Sidecar {
  /** How long an answer that is due may take, however short the patience. */
  static final long GRACE = Time.SECOND;

  static final long RETRY_PAUSE = 100 * Time.MILLISECOND;

  /** How long a call goes on through an outage. */
  final long patience;

  /** The limit for an unlock, and the least that a call with a wait gives the sidecar. */
  final long shortPatience;

  private final String address;
  private final AtomicBoolean isClosed = new AtomicBoolean();
  private volatile ManagedChannel channel;

  Sidecar(String address, Duration patience) {
    if (patience.isNegative()) {
      throw new IllegalArgumentException("patience " + patience + " is negative");
    }
    this.patience = Time.nanos(patience);
    this.shortPatience = Math.min(this.patience, 5 * Time.SECOND);
    this.address = address;
    this.channel = Channels.open(address);
  }

  /** After {@link #disconnect} it connects anew, for the unlock of a closed client's hold. */
  Link link(Session session) {
    if (channel.isShutdown()) {
      channel = Channels.open(address);
    }
    var method = SessionServiceGrpc.getSessionMethod();
    return detached(() -> Link.start(session, channel.newCall(method, CallOptions.DEFAULT)));
  }

  <Q, R> Exchange<R> start(MethodDescriptor<Q, R> method, Q request) {
    return detached(() -> Exchange.start(channel.newCall(method, CallOptions.DEFAULT), request));
  }

  /** Repeats a call while the sidecar is unavailable, for as long as the patience lasts. */
  <Q, R> R call(MethodDescriptor<Q, R> method, Supplier<Q> request) throws InterruptedException {
    return call(method, request, patience);
  }

  <Q, R> R call(MethodDescriptor<Q, R> method, Supplier<Q> request, long patience)
      throws InterruptedException {
    var outage = new Stopwatch();
    while (true) {
      Q next = request.get();
      requireOpen();
      Exchange<R> exchange = start(method, next);
      Exchange.Reply<R> reply = null;
      try {
        long limit = Math.max(patience, outage.read() + GRACE);
        while (reply == null && outage.read() < limit) {
          reply = exchange.next(Stopwatch.PERIOD);
        }
      } finally {
        if (reply == null) {
          exchange.cancel();
        }
      }
      if (reply != null && reply.message() != null) {
        return reply.message();
      }
      requireOpen();
      SidelockException error = reply == null ? silence() : reply.error();
      if (!(error instanceof UnavailableException) || outage.read() >= patience) {
        throw error;
      }
      reconnect();
      NANOSECONDS.sleep(RETRY_PAUSE);
    }
  }

  /** gRPC's back-off starts at a second and has no setting. */
  void reconnect() {
    channel.resetConnectBackoff();
  }

  void disconnect() {
    channel.shutdownNow();
  }

  /** False if it was closed before. */
  boolean markClosed() {
    return !isClosed.getAndSet(true);
  }

  boolean isClosed() {
    return isClosed.get();
  }

  void requireOpen() {
    if (isClosed()) {
      throw closed();
    }
  }

  static UnavailableException closed() {
    return new UnavailableException("the client is closed");
  }

  static UnavailableException silence() {
    return new UnavailableException(
        "the sidecar did not answer in time: it is frozen, or cannot reach etcd");
  }

  /** A hold must not end with the gRPC request that the caller happens to be serving. */
  private static <T> T detached(Supplier<T> start) {
    Context caller = Context.ROOT.attach();
    try {
      return start.get();
    } finally {
      Context.ROOT.detach(caller);
    }
  }
}
