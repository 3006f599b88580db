package io.sidelock.concurrent;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.time.Duration;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;

/** The one thread that tidies up after the app's threads. It starts with its first job. */
final class Chores {
  private static final ScheduledExecutorService TIMER =
      new ScheduledThreadPoolExecutor(1, Chores::daemon);

  private Chores() {}

  /** The job must not block. */
  static void after(Duration delay, Runnable job) {
    TIMER.schedule(job, delay.toMillis(), MILLISECONDS);
  }

  static Thread daemon(Runnable job) {
    var thread = new Thread(null, job, "sidelock-locks", 0, false);
    thread.setDaemon(true);
    return thread;
  }
}
