package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.StatusRuntimeException;
import io.sidelock.v1.Grant;
import io.sidelock.v1.LockRequest;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicInteger;

/** Waits for a grant, follows its renewals, and takes it over whenever a stream breaks. */
final class Keeper {
  // Calls run here, out of reach of the caller's interrupts and gRPC context.
  private static final ExecutorService WORKERS = Executors.newCachedThreadPool(Keeper::daemon);
  private static final ScheduledThreadPoolExecutor TIMERS =
      new ScheduledThreadPoolExecutor(1, Keeper::daemon);

  static {
    TIMERS.setRemoveOnCancelPolicy(true);
  }

  final CompletableFuture<LostException> lost = new CompletableFuture<>();

  private final Sidecar sidecar;
  private final Calls calls;
  private final LockRequest request;
  private final Context.CancellableContext line = Context.ROOT.withCancellation();
  private Deadline due;
  // Before the grant, when to give up on the sidecar. After it, when validity ends.
  private Deadline deadline;
  private Future<?> timer;
  private volatile Grant grant;
  private SidelockException outage;
  private SidelockException end;
  private boolean abandoned;
  private boolean released;

  Keeper(Sidecar sidecar, Calls calls, String name, Options options) {
    this.sidecar = sidecar;
    this.calls = calls;
    this.request =
        options.request.toBuilder()
            .setName(name)
            .setRequestId(UUID.randomUUID().toString())
            .build();
  }

  String name() {
    return request.getName();
  }

  synchronized Grant acquire() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    if (request.hasWait()) {
      due = Sidecar.after(Options.fromProto(request.getWait()));
      Duration limit = left(due).plus(Sidecar.GRACE);
      endAt(Sidecar.after(Collections.max(List.of(limit, Sidecar.SHORT_PATIENCE))));
    }
    WORKERS.submit(this::follow);
    try {
      while (grant == null && end == null) {
        wait();
      }
    } catch (InterruptedException interrupt) {
      abandon(new SidelockException("the call was interrupted"));
      throw interrupt;
    }
    if (grant == null) {
      end.fillInStackTrace();
      throw end;
    }
    return grant;
  }

  synchronized String liveHandle() {
    if (hasEnded()) {
      throw new LostException(end.getMessage());
    }
    return grant.getHandle();
  }

  void release() {
    String loss;
    synchronized (this) {
      if (released) {
        return;
      }
      loss = hasEnded() ? end.getMessage() : null;
      end = new LostException("the hold was closed");
      released = true;
      endAt(null);
    }
    boolean wasHeld = CompletableFuture.supplyAsync(() -> unlock(loss != null), WORKERS).join();
    // Hanging up first would count as a disconnect, and start a lock delay.
    line.cancel(null);
    if (loss != null || !wasHeld) {
      throw new LostException(loss != null ? loss : "the hold had already ended");
    }
  }

  private boolean unlock(boolean isLost) {
    var attempts = new AtomicInteger();
    try {
      // On a retry, it may be the earlier attempt that freed the lock.
      return sidecar.retry(
          isLost ? Sidecar.GRACE : Sidecar.SHORT_PATIENCE,
          limit -> {
            boolean isRetry = attempts.getAndIncrement() > 0;
            return calls.release(grant.getHandle(), limit) || isRetry;
          });
    } catch (SidelockException | InterruptedException error) {
      // Throwing would look like "never got the lock" to the caller, whose work is done.
      if (!isLost) {
        System.getLogger("io.sidelock")
            .log(
                System.Logger.Level.WARNING,
                "\"{0}\" stays taken until its ttl ends: {1}",
                name(),
                error.getMessage());
      }
      return true;
    }
  }

  private Void follow() throws InterruptedException {
    while (!hasEnded()) {
      try {
        line.run(this::readStream);
        finish(new LostException("the hold had already ended"));
      } catch (StatusRuntimeException failure) {
        SidelockException error = SidelockException.of(failure);
        noteOutage(error);
        if (!hasEnded() && !sidecar.pauseAfter(error)) {
          finish(error);
        }
      }
    }
    if (abandoned) {
      withdraw();
    }
    return null;
  }

  private void readStream() {
    if (grant != null) {
      calls.resume(grant.getHandle(), this::accept);
    } else if (due != null) {
      calls.ask(request.toBuilder().setWait(Options.toProto(left(due))).build(), this::accept);
    } else {
      calls.ask(request, this::accept);
    }
  }

  private synchronized void accept(Grant next) {
    // A late renewal must not revive a hold whose timer has yet to run.
    if (hasEnded()) {
      return;
    }
    outage = null;
    Deadline until = validUntil(next);
    if (!until.isExpired()) {
      endAt(until);
      grant = grant == null ? next : grant;
      notifyAll();
    } else if (grant == null && due == null) {
      // Queued. Or a grant went stale in a buffer, and a renewal or an error follows.
      endAt(null);
    }
  }

  private synchronized void noteOutage(SidelockException error) {
    outage = error;
    if (deadline == null && end == null) {
      endAt(Sidecar.after(Sidecar.PATIENCE));
    }
  }

  private synchronized void abandon(SidelockException reason) {
    abandoned = true;
    finish(reason);
  }

  /** Frees a grant that crossed a cancellation, which would otherwise stay for its ttl. */
  private void withdraw() {
    Deadline limit = Sidecar.after(Sidecar.SHORT_PATIENCE);
    var once =
        request.toBuilder()
            .setWait(Options.toProto(Duration.ZERO))
            .setReleaseOnDisconnect(true)
            .build();
    try (var bounded = Context.ROOT.withDeadline(limit, TIMERS)) {
      bounded.run(
          () ->
              calls.ask(
                  once,
                  crossed -> {
                    if (!crossed.getHandle().isEmpty()) {
                      calls.release(crossed.getHandle(), limit);
                    }
                  }));
    } catch (StatusRuntimeException expected) {
      // Usually busy. Otherwise the sidecar frees the ticket on the disconnect or after its ttl.
    }
  }

  /** Null means never. */
  private synchronized void endAt(Deadline when) {
    if (timer != null) {
      timer.cancel(false);
    }
    deadline = when;
    timer = when == null ? null : when.runOnExpiration(this::hasEnded, TIMERS);
  }

  private synchronized boolean hasEnded() {
    if (end == null && deadline != null && deadline.isExpired()) {
      if (grant != null) {
        finish(new LostException("the hold's validity ran out"));
      } else {
        abandon(
            outage != null
                ? outage
                : new UnavailableException("the sidecar did not answer in time"));
      }
    }
    return end != null;
  }

  private synchronized void finish(SidelockException reason) {
    if (end != null) {
      return;
    }
    end = reason;
    endAt(null);
    notifyAll();
    if (grant != null) {
      // A slow callback must not hold up the timers of other holds.
      lost.completeAsync(() -> new LostException(reason.getMessage()), WORKERS);
    }
    line.cancel(null);
  }

  /** When a grant runs out. Its `valid_for` caps that in case the wall clock was set back. */
  private static Deadline validUntil(Grant grant) {
    // Read first, so that a pause between the two clocks only shortens the hold.
    Deadline now = Sidecar.after(Duration.ZERO);
    var expiry = grant.getExpireTime();
    Duration left =
        Duration.between(
            Instant.now(), Instant.ofEpochSecond(expiry.getSeconds(), expiry.getNanos()));
    Duration cap = Options.fromProto(grant.getValidFor());
    return now.offset(Math.min(left.toNanos(), cap.toNanos()), NANOSECONDS);
  }

  private static Duration left(Deadline deadline) {
    return Duration.ofNanos(Math.max(deadline.timeRemaining(NANOSECONDS), 0));
  }

  private static Thread daemon(Runnable job) {
    Thread thread = new Thread(job, "sidelock");
    thread.setDaemon(true);
    return thread;
  }
}
