package io.sidelock.shedlock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.sidelock.BusyException;
import io.sidelock.Hold;
import io.sidelock.LostException;
import io.sidelock.Options;
import io.sidelock.Sidelock;
import io.sidelock.SidelockException;
import io.sidelock.UnavailableException;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.support.LockException;

/**
 * A hold that lasts for {@code lockAtMostFor}, no less and no more.
 *
 * <p>No less: its ttl covers that time, so it needs no renewal unless the time is over the longest
 * ttl, or etcd's trouble made the grant short. No more: a timer unlocks it, and a short ttl from
 * then on keeps renewals from adding to that time, in case the app dies. To stop them would also
 * stop the news of a recall.
 */
final class TimedHold {
  /** Lets one grant cover the time though it took a while to arrive, and any time be a ttl. */
  private static final Duration HEADROOM = Duration.ofSeconds(1);

  private static final Duration LONGEST_TTL = Duration.ofHours(24);
  private static final ScheduledExecutorService TIMER = timer();
  private static final Executor SHORTENERS = Executors.newCachedThreadPool(TimedHold::daemon);

  private final Hold hold;
  private final CompletableFuture<LostException> lost;
  private ScheduledFuture<?> expiry;
  private volatile CompletableFuture<Void> shortening;
  private boolean isReleased;

  private TimedHold(Hold hold) {
    this.hold = hold;
    this.lost = hold.lost();
  }

  /** Empty if the name is taken. */
  static Optional<TimedHold> take(Sidelock client, String name, LockConfiguration times) {
    var options = new Options().waitAtMost(Duration.ZERO).ttl(ttl(times)).minHold(minHold(times));
    try {
      var timed = new TimedHold(client.lock(name, options));
      timed.lastFor(times.getLockAtMostFor());
      return Optional.of(timed);
    } catch (BusyException busy) {
      return Optional.empty();
    } catch (SidelockException | InterruptedException error) {
      throw failure("cannot lock \"" + name + "\"", error);
    }
  }

  void onRecall(Runnable action) {
    lost.thenRun(
        () -> {
          if (isRecalled()) {
            action.run();
          }
        });
  }

  long fencingToken() {
    return hold.fencingToken();
  }

  /**
   * False if the hold has run out or is lost. Until then it outlasts any outage, because one
   * exception would end all extensions by a {@code KeepAliveLockProvider}.
   */
  boolean extend(LockConfiguration times) {
    // Or it could arrive last, and cut a ttl that the new time needs.
    shortening.join();
    while (true) {
      expireIfDue();
      try {
        // Not synchronized, so that the timer can end the hold meanwhile.
        hold.extend(ttl(times), minHold(times));
        return restart(times.getLockAtMostFor());
      } catch (UnavailableException outage) {
        // The client has paused between its own attempts.
      } catch (LostException loss) {
        return false;
      } catch (SidelockException | InterruptedException error) {
        throw failure("cannot extend the " + hold, error);
      }
    }
  }

  /** ShedLock unlocks in a {@code finally} and expects no error, so a loss is only logged. */
  synchronized void release() {
    expiry.cancel(false);
    isReleased = true;
    try {
      hold.close();
    } catch (LostException loss) {
      // Spring may close the client before the last task ends. The ttl has covered that task.
      if (!loss.reason().equals("closed")) {
        warn("the {0} was lost before its task ended: {1}", hold, loss.getMessage());
      }
    }
  }

  private synchronized boolean restart(Duration time) {
    if (!isReleased) {
      expiry.cancel(false);
      lastFor(time);
    }
    return !isReleased;
  }

  private synchronized void lastFor(Duration time) {
    expiry = TIMER.schedule(this::expireIfDue, NANOSECONDS.convert(time), NANOSECONDS);
    // Not on the task's thread, where an outage would use up the time before the task has begun.
    shortening = CompletableFuture.runAsync(this::shortenTtl, SHORTENERS);
  }

  /** A shorter ttl withdraws no validity. If this fails, the name is only kept for longer. */
  private void shortenTtl() {
    try {
      if (hold.validFor().toNanos() > nanosLeft()) {
        hold.extend(HEADROOM);
      }
    } catch (SidelockException | InterruptedException lossOrOutage) {
      // The task runs on, and its unlock reports a loss.
    }
  }

  private synchronized long nanosLeft() {
    return expiry.getDelay(NANOSECONDS);
  }

  private boolean isRecalled() {
    return lost.isDone() && lost.join().reason().equals("recalled");
  }

  private synchronized void expireIfDue() {
    // An unlock would tell the operator that a recalled task has stopped. So that one runs out.
    if (!isReleased && nanosLeft() <= 0 && !isRecalled()) {
      // First, because a logger can be slow, most of all on its first use.
      release();
      warn("the task with the {0} has outlived its lockAtMostFor, and runs on unlocked", hold);
    }
  }

  private static Duration ttl(LockConfiguration times) {
    Duration time = times.getLockAtMostFor();
    return time.compareTo(LONGEST_TTL.minus(HEADROOM)) < 0 ? time.plus(HEADROOM) : LONGEST_TTL;
  }

  private static Duration minHold(LockConfiguration times) {
    // ShedLock lets a negative one pass.
    return times.getLockAtLeastFor().isNegative() ? Duration.ZERO : times.getLockAtLeastFor();
  }

  private static LockException failure(String what, Exception cause) {
    if (cause instanceof InterruptedException) {
      Thread.currentThread().interrupt();
    }
    return new LockException(what + ": " + cause, cause);
  }

  private static void warn(String format, Object... arguments) {
    System.getLogger("io.sidelock").log(Level.WARNING, format, arguments);
  }

  private static ScheduledExecutorService timer() {
    var timer = new ScheduledThreadPoolExecutor(1, TimedHold::daemon);
    timer.setRemoveOnCancelPolicy(true);
    return timer;
  }

  private static Thread daemon(Runnable job) {
    var thread = new Thread(null, job, "sidelock-shedlock", 0, false);
    thread.setDaemon(true);
    return thread;
  }
}
