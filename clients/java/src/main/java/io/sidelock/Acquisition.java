package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.sidelock.Exchange.Reply;
import io.sidelock.Protocol.Event;
import io.sidelock.v1.ExtendRequest;
import io.sidelock.v1.Grant;
import io.sidelock.v1.LockRequest;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;

/** Waits for a grant on the caller's thread, through broken connections and restarts. */
final class Acquisition {
  private static final long WITHDRAWAL_LIMIT = 5 * Time.SECOND;

  private final Protocol protocol;
  private final Sidecar sidecar;
  private final LockRequest request;
  private final String owner;
  private final long started = Time.now();

  private Consumer<Queued> onQueued;
  private SidelockException failure;
  private long outageBegan = started;
  // Whether a grant may be ours without our having heard of it.
  private boolean mayBeGranted;

  Acquisition(Protocol protocol, String name, Options options) {
    this.protocol = protocol;
    this.sidecar = protocol.sidecar();
    // With one id for every attempt, a retry finds the ticket of the one before.
    String id = UUID.randomUUID().toString();
    this.request = options.request.toBuilder().setName(name).setRequestId(id).build();
    this.owner = options.owner != null ? options.owner : Owner.ofThisThread();
    this.onQueued = options.onQueued;
  }

  Keeper acquire() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    sidecar.unfinished.acquireUninterruptibly();
    Keeper keeper = null;
    try {
      keeper = retry();
      return keeper;
    } finally {
      if (keeper == null && mayBeGranted) {
        withdraw();
      } else {
        sidecar.unfinished.release();
      }
    }
  }

  private Keeper retry() throws InterruptedException {
    while (true) {
      sidecar.requireOpen();
      mayBeGranted = true;
      Exchange<Event> stream = protocol.ask(withRestOfWait(), Owner.header(owner));
      sidecar.waits.add(stream);
      Keeper keeper = null;
      try {
        keeper = attempt(stream);
      } finally {
        sidecar.waits.remove(stream);
        if (keeper == null) {
          stream.cancel();
        }
      }
      if (keeper != null) {
        return keeper;
      }
      // A verdict leaves no ticket, and what an outage leaves is out of reach.
      mayBeGranted =
          failure instanceof UnavailableException && (sidecar.isClosed() || Time.now() < limit());
      sidecar.pauseOrThrow(failure, limit());
    }
  }

  /** Null if the sidecar ended the attempt, which sets {@link #failure}. */
  private Keeper attempt(Exchange<Event> stream) throws InterruptedException {
    boolean isQueued = false;
    while (true) {
      sidecar.requireOpen();
      Reply<Event> reply = isQueued && !request.hasWait() ? awaitTurn(stream) : answer(stream);
      if (isQueued || reply.message() != null) {
        outageBegan = Time.now();
        failure = null;
      }
      if (reply.message() == null) {
        failure = reply.error();
        return null;
      }
      if (reply.message().grant() != null) {
        return accept(stream, reply.message().grant());
      }
      if (reply.message().queued() != null) {
        isQueued = true;
        Consumer<Queued> once = onQueued;
        onQueued = queued -> {};
        once.accept(reply.message().queued());
      }
    }
  }

  private Keeper accept(Exchange<Event> stream, Grant grant) throws InterruptedException {
    var clock = SidecarClock.of(stream, grant);
    // After a long wait, nothing says how long ago the grant was sent.
    boolean shouldAsk = clock.isInDoubt(grant);
    while (shouldAsk) {
      Exchange<Grant> question = protocol.keepAlive(grant.getHandle());
      Reply<Grant> reply;
      try {
        reply = answer(question);
      } finally {
        question.cancel();
      }
      if (reply.message() == null) {
        failure = reply.error();
        if (failure instanceof LostException) {
          // A recalled hold keeps its name until it is unlocked or its validity has passed.
          protocol.release(grant.getHandle()).nextUninterruptibly(Time.now() + Sidecar.GRACE);
        }
        return null;
      }
      grant = reply.message();
      clock = clock.learn(question, grant);
      shouldAsk = clock.deadline(grant) <= Time.now();
      if (shouldAsk && Time.now() >= limit()) {
        throw new UnavailableException("every grant ran out on its way here; raise the ttl");
      }
    }
    return Keeper.start(protocol, request, stream, grant, clock);
  }

  private <T> Reply<T> answer(Exchange<T> exchange) throws InterruptedException {
    long shortest = failure == null ? Sidecar.GRACE : Sidecar.RETRY_PAUSE;
    Reply<T> reply = exchange.next(Math.max(limit(), Time.now() + shortest));
    if (reply == null) {
      throw failure != null ? failure : Sidecar.silence();
    }
    return reply;
  }

  /** A queue may stand still for any time, so only the probe reveals an outage. */
  private Reply<Event> awaitTurn(Exchange<Event> stream) throws InterruptedException {
    // Counted in periods, so that a pause of this process is not held against the sidecar.
    long silence = 0;
    do {
      Reply<Event> reply = stream.next(Time.now() + Sidecar.PROBE_PERIOD);
      if (reply != null) {
        return reply;
      }
      silence = sidecar.isAnswering() ? 0 : silence + Sidecar.PROBE_PERIOD;
    } while (silence == 0 || silence < sidecar.patience);
    throw Sidecar.silence();
  }

  /** When to give up on a sidecar that has given no verdict. */
  private long limit() {
    return request.hasWait()
        ? started + Math.max(Time.nanos(request.getWait()) + Sidecar.GRACE, sidecar.shortPatience)
        : outageBegan + sidecar.patience;
  }

  private LockRequest withRestOfWait() {
    if (!request.hasWait()) {
      return request;
    }
    long left = Math.max(Time.nanos(request.getWait()), 0) - (Time.now() - started);
    return request.toBuilder().setWait(Time.toProto(Duration.ofNanos(Math.max(left, 0)))).build();
  }

  /** Frees a grant that crossed a cancellation, which would otherwise stay for its ttl. */
  private void withdraw() {
    var once = request.toBuilder().setWait(Time.toProto(Duration.ZERO));
    Exchange<Event> stream =
        protocol.ask(once.setReleaseOnDisconnect(true).build(), Owner.header(owner));
    var timer = Background.RETRIES.schedule(stream::cancel, WITHDRAWAL_LIMIT, NANOSECONDS);
    var isGranted = new AtomicBoolean();
    stream.forward(
        reply -> {
          // Usually it ends as busy. After a grant, the release ends it.
          if (reply.message() == null) {
            timer.cancel(false);
            sidecar.unfinished.release();
          } else if (reply.message().grant() != null && !isGranted.getAndSet(true)) {
            giveBack(reply.message().grant().getHandle());
          }
        });
  }

  /** No work was done, so no min_hold should follow. A re-entry's is that of the outer hold. */
  private void giveBack(String handle) {
    if (!request.hasMinHold() || !request.getReentryKey().isEmpty()) {
      protocol.release(handle);
      return;
    }
    var none = ExtendRequest.newBuilder().setHandle(handle).setMinHold(Time.toProto(Duration.ZERO));
    protocol
        .extend(none.build())
        .forward(
            reply -> {
              // However it ends: a recalled hold refuses it, and must still be released.
              if (reply.message() == null) {
                protocol.release(handle);
              }
            });
  }
}
