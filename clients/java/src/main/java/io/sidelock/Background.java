package io.sidelock;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;

/** The threads that all clients share. None is the app's, whose pools may be exhausted. */
final class Background {
  static final ScheduledExecutorService TIMER = timer();

  private static final long STALL_MILLIS = 50;

  // Bounded by the futures that the app has asked for.
  private static final Queue<Runnable> notices = new ArrayDeque<>();
  private static int messengers;
  private static long delivered;
  private static boolean isWatched;

  private Background() {}

  /** Runs the app's callbacks: on one thread, and on more only while a notice is kept waiting. */
  static synchronized void deliver(Runnable notice) {
    notices.add(notice);
    if (!isWatched) {
      watch();
    }
    if (messengers == 0) {
      addMessengers(1);
    }
  }

  private static synchronized void watch() {
    long due = delivered + notices.size();
    isWatched = true;
    TIMER.schedule(() -> relieve(due), STALL_MILLIS, MILLISECONDS);
  }

  private static synchronized void relieve(long due) {
    isWatched = false;
    if (!notices.isEmpty()) {
      watch();
      if (delivered < due) {
        addMessengers(Math.min(Math.max(messengers, 1), notices.size()));
      }
    }
  }

  private static synchronized void addMessengers(int count) {
    try {
      for (int i = 0; i < count; i++) {
        daemon(Background::deliverAll, "sidelock-notices").start();
        messengers++;
      }
    } catch (OutOfMemoryError noThread) {
      // The process is at its limit of threads. The watch tries again.
    }
  }

  private static void deliverAll() {
    for (Runnable notice = nextNotice(); notice != null; notice = nextNotice()) {
      notice.run();
      // A callback's interrupt is not meant for the next one.
      Thread.interrupted();
    }
  }

  private static synchronized Runnable nextNotice() {
    if (notices.isEmpty()) {
      messengers--;
    } else {
      delivered++;
    }
    return notices.poll();
  }

  private static ScheduledExecutorService timer() {
    var timer = new ScheduledThreadPoolExecutor(1, job -> daemon(job, "sidelock-timer"));
    timer.setRemoveOnCancelPolicy(true);
    return timer;
  }

  private static Thread daemon(Runnable job, String name) {
    Thread thread = new Thread(null, job, name, 0, false);
    thread.setDaemon(true);
    return thread;
  }
}
