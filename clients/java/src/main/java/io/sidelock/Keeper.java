package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.grpc.SynchronizationContext;
import io.sidelock.Exchange.Reply;
import io.sidelock.Protocol.Event;
import io.sidelock.v1.ExtendRequest;
import io.sidelock.v1.Grant;
import io.sidelock.v1.LockRequest;
import java.lang.System.Logger.Level;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;

/** Follows a hold's renewals, takes it over whenever its stream breaks, and releases it. */
final class Keeper {
  final String name;
  final Grant grant;

  private final Protocol protocol;
  private final Sidecar sidecar;
  private final Validity validity;
  private final boolean endsWithItsStream;
  private final AtomicBoolean isReleased = new AtomicBoolean();

  // Runs one step at a time without a lock, which gRPC's callbacks could deadlock on.
  private final SynchronizationContext steps = new SynchronizationContext(this::fail);
  private Exchange<Event> stream;
  // Null until a new stream has sent a grant.
  private SidecarClock clock;
  private boolean isAsking;
  private long neededUntil = Long.MAX_VALUE;

  private Keeper(Protocol protocol, LockRequest request, Grant grant, SidecarClock clock) {
    this.protocol = protocol;
    this.sidecar = protocol.sidecar();
    this.name = request.getName();
    this.endsWithItsStream = request.getReleaseOnDisconnect();
    this.grant = grant;
    this.clock = clock;
    this.validity = new Validity(clock.deadline(grant), this::hangUp);
  }

  static Keeper start(
      Protocol protocol,
      LockRequest request,
      Exchange<Event> stream,
      Grant grant,
      SidecarClock clock) {
    var keeper = new Keeper(protocol, request, grant, clock);
    keeper.steps.execute(() -> keeper.follow(stream));
    return keeper;
  }

  CompletableFuture<LostException> lost() {
    return validity.lost();
  }

  String liveHandle() {
    noticeClosing();
    LostException loss = validity.settle();
    if (loss != null) {
      throw loss;
    }
    return grant.getHandle();
  }

  void extend(ExtendRequest.Builder durations) throws InterruptedException {
    var question = new AtomicReference<Exchange<Grant>>();
    try {
      Grant answer =
          sidecar.call(
              () -> {
                question.set(askToExtend(durations));
                return question.get();
              });
      validity.extend(SidecarClock.of(question.get(), answer).deadline(answer));
    } catch (LostException loss) {
      validity.lose(loss);
    }
    liveHandle();
  }

  /** Synchronized with {@link #endValidity}, since no renewal may follow an unlock. */
  private synchronized Exchange<Grant> askToExtend(ExtendRequest.Builder durations) {
    return protocol.extend(durations.setHandle(liveHandle()).build());
  }

  private synchronized LostException endValidity() {
    return validity.release();
  }

  void renewUntil(long moment) {
    if (endsWithItsStream) {
      throw new IllegalStateException(
          "a hold with releaseOnDisconnect would be freed when its renewals stop");
    }
    steps.execute(
        () -> {
          neededUntil = moment;
          hangUpIfCovered();
          takeOver();
        });
  }

  void release() {
    if (isReleased.getAndSet(true)) {
      return;
    }
    noticeClosing();
    LostException loss = endValidity();
    // A step under way may still renew the handle, which must not happen after its unlock.
    var idle = new Semaphore(0);
    steps.execute(idle::release);
    idle.acquireUninterruptibly();

    sidecar.unfinished.acquireUninterruptibly();
    try {
      if (!unlock(loss == null ? sidecar.shortPatience : 0) && loss == null) {
        loss = new LostException("the hold had already ended", "ended");
      }
    } catch (SidelockException error) {
      // Throwing would look like "never got the lock" to the caller, whose work is done.
      if (loss == null) {
        System.getLogger("io.sidelock")
            .log(Level.WARNING, "\"{0}\" stays taken until its ttl ends: {1}", name, error);
      }
    } finally {
      sidecar.unfinished.release();
      // Hanging up first would count as a disconnect, and start a lock delay.
      hangUp();
    }
    if (loss != null) {
      throw loss;
    }
  }

  /** Whether the hold was live. An interrupt is kept for later. */
  private boolean unlock(long patience) {
    long limit = Time.now() + patience;
    for (boolean isRetry = false; ; isRetry = true) {
      Exchange<Boolean> call = protocol.release(grant.getHandle());
      Reply<Boolean> reply = call.nextUninterruptibly(Math.max(limit, Time.now() + Sidecar.GRACE));
      if (reply == null) {
        call.cancel();
        throw Sidecar.silence();
      }
      if (reply.message() != null) {
        // On a retry, it may be the earlier attempt that freed the lock.
        return reply.message() || isRetry;
      }
      sidecar.retryOrThrow(reply.error(), limit);
      boolean wasInterrupted = Thread.interrupted();
      LockSupport.parkNanos(Sidecar.RETRY_PAUSE);
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private void follow(Exchange<Event> next) {
    stream = next;
    next.forward(reply -> steps.execute(() -> read(next, reply)));
  }

  private void read(Exchange<Event> from, Reply<Event> reply) {
    if (from != stream) {
      return;
    }
    if (reply.message() == null) {
      stream = null;
      recover(reply);
    } else if (reply.message().grant() != null) {
      Grant renewal = reply.message().grant();
      if (clock == null) {
        clock = SidecarClock.of(from, renewal);
      }
      validity.extend(clock.deadline(renewal));
      if (clock.isInDoubt(renewal) && !isAsking && !validity.hasEnded()) {
        askAnew();
      }
      hangUpIfCovered();
    }
  }

  private void askAnew() {
    isAsking = true;
    Exchange<Grant> question = protocol.keepAlive(grant.getHandle());
    question.forward(reply -> steps.execute(() -> learn(question, reply.message())));
  }

  /** A failure can be ignored: the stream will tell of it too. */
  private void learn(Exchange<Grant> question, Grant answer) {
    isAsking = false;
    if (answer != null) {
      clock = clock == null ? SidecarClock.of(question, answer) : clock.learn(question, answer);
      validity.extend(clock.deadline(answer));
    }
  }

  private void recover(Reply<Event> end) {
    noticeClosing();
    if (validity.hasEnded()) {
      return;
    }
    SidelockException error = end.error();
    if (error instanceof LostException loss) {
      validity.lose(loss);
    } else if (end.status().isOk()) {
      validity.lose(new LostException("the hold had already ended", "ended"));
    } else {
      sidecar.reconnect();
      steps.schedule(this::takeOver, Sidecar.RETRY_PAUSE, NANOSECONDS, Background.RETRIES);
    }
  }

  private void takeOver() {
    if (stream == null && !validity.hasEnded() && !validity.covers(neededUntil)) {
      clock = null;
      follow(protocol.takeOver(grant.getHandle()));
    }
  }

  /** Without a stream, the sidecar keeps the hold for the validity that it last sent. */
  private void hangUpIfCovered() {
    if (validity.covers(neededUntil)) {
      hangUp();
    }
  }

  private void noticeClosing() {
    if (sidecar.isClosed()) {
      validity.lose(new LostException("the client was closed", "closed"));
    }
  }

  private void hangUp() {
    steps.execute(
        () -> {
          if (stream != null) {
            stream.cancel();
            stream = null;
          }
        });
  }

  private void fail(Thread thread, Throwable error) {
    validity.lose(new LostException("the client cannot renew the hold: " + error, "closed"));
  }
}
