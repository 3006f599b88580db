package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/**
 * Whether a hold is live. A renewal counts until a loss is declared, and a loss is final.
 *
 * <p>Nothing is declared until someone asks, so a hold needs a timer only if the app listens.
 */
final class Validity {
  /** Timers stand still while the machine is suspended, so none runs longer than this. */
  private static final long LONGEST_TIMER = Time.SECOND;

  private final CompletableFuture<LostException> lost = new CompletableFuture<>();
  private final Runnable onLoss;

  private long until;
  // Past the deadline, when to stop waiting for renewals that may have arrived. Zero before.
  private long verdictAt;
  private LostException loss;
  private boolean isReleased;
  private Future<?> timer;

  Validity(long until, Runnable onLoss) {
    this.until = until;
    this.onLoss = onLoss;
  }

  synchronized void extend(long renewed) {
    if (renewed > Math.max(until, Time.now())) {
      until = renewed;
      verdictAt = 0;
      notifyAll();
    }
  }

  synchronized boolean covers(long moment) {
    return moment <= until;
  }

  synchronized void lose(LostException reason) {
    if (!isOver()) {
      loss = reason;
      stopTimer();
      notifyAll();
      Background.RETRIES.execute(onLoss);
      if (timer != null) {
        announce();
      }
    }
  }

  /** Whether the hold is lost or released. It declares a loss that is due, and never blocks. */
  synchronized boolean hasEnded() {
    nextVerdict();
    return isOver();
  }

  /** Why the hold is not live, or null. After a pause it waits briefly for unread renewals. */
  synchronized LostException settle() {
    boolean wasInterrupted = false;
    for (long next = nextVerdict(); !isOver() && verdictAt != 0; next = nextVerdict()) {
      try {
        NANOSECONDS.timedWait(this, next - Time.now());
      } catch (InterruptedException interrupt) {
        wasInterrupted = true;
      }
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
    if (loss != null) {
      return new LostException(loss.getMessage(), loss.reason());
    }
    return isReleased ? new LostException("the hold was closed", "ended") : null;
  }

  /** Ends the hold, and returns the loss that came first, or null. */
  synchronized LostException release() {
    LostException earlier = settle();
    isReleased = true;
    stopTimer();
    return earlier;
  }

  synchronized CompletableFuture<LostException> lost() {
    if (timer == null) {
      timer = Background.DEADLINES.schedule(this::watch, 0, NANOSECONDS);
      if (loss != null) {
        // No callback is attached yet, so none runs here.
        lost.complete(settle());
      }
    }
    var notice = new LossNotice(this::lossOrNull);
    lost.thenAccept(notice::complete);
    return notice;
  }

  private synchronized LostException lossOrNull() {
    LostException end = settle();
    return loss == null ? null : end;
  }

  private synchronized void watch() {
    long next = nextVerdict();
    if (!isOver()) {
      long delay = Math.min(next - Time.now(), LONGEST_TIMER);
      timer = Background.DEADLINES.schedule(this::watch, delay, NANOSECONDS);
    }
  }

  /** Declares a loss that is due, and returns when to look again. */
  private long nextVerdict() {
    if (Time.now() < until) {
      return until;
    }
    if (verdictAt == 0) {
      verdictAt = Time.caughtUp(until);
    } else if (Time.now() >= verdictAt && !isOver()) {
      lose(new LostException("the hold's validity ran out without a renewal", "expired"));
    }
    return verdictAt;
  }

  private boolean isOver() {
    return loss != null || isReleased;
  }

  private void announce() {
    Background.deliver(() -> lost.complete(settle()));
  }

  private void stopTimer() {
    if (timer != null) {
      timer.cancel(false);
    }
  }
}
