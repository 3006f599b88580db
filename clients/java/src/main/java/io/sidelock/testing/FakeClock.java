package io.sidelock.testing;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.function.Consumer;
import java.util.function.Function;

/** Runs the fake one step at a time, on real time plus whatever the test has added. */
final class FakeClock {
  /** Each runs after every change. Use it only within a step. */
  final Set<Runnable> watchers = new HashSet<>();

  private final FakeLocks locks = new FakeLocks();
  private final ScheduledThreadPoolExecutor timer =
      new ScheduledThreadPoolExecutor(1, FakeClock::daemon);
  private long origin = System.nanoTime();
  private Future<?> alarm;

  FakeClock() {
    timer.setRemoveOnCancelPolicy(true);
  }

  /** First lets all that was due happen, each at its own time. */
  synchronized <T> T get(Function<FakeLocks, T> step) {
    long now = System.nanoTime() - origin;
    for (long end = locks.nextEnd(); end <= now; end = locks.nextEnd()) {
      locks.now = end;
      locks.settle();
    }
    locks.now = now;
    try {
      return step.apply(locks);
    } finally {
      locks.settle();
      List.copyOf(watchers).forEach(Runnable::run);
      setAlarm(Math.min(locks.nextEnd(), locks.nextRenewal()) - now);
    }
  }

  void run(Consumer<FakeLocks> step) {
    get(
        it -> {
          step.accept(it);
          return null;
        });
  }

  synchronized void advance(Duration span) {
    if (span.isNegative()) {
      throw new IllegalArgumentException("the clock cannot go back, and " + span + " is negative");
    }
    origin -= Ticket.nanos(span);
    run(it -> {});
  }

  synchronized void stop() {
    timer.shutdownNow();
  }

  private void setAlarm(long delay) {
    if (alarm != null) {
      alarm.cancel(false);
    }
    if (!timer.isShutdown()) {
      alarm = timer.schedule(() -> run(it -> {}), delay, NANOSECONDS);
    }
  }

  private static Thread daemon(Runnable job) {
    var thread = new Thread(job, "sidelock-fake");
    thread.setDaemon(true);
    return thread;
  }
}
