package io.sidelock;

import java.lang.management.ManagementFactory;

/**
 * Tells this JVM's slow start from a silent sidecar.
 *
 * <p>The first call loads over a thousand classes, mostly on gRPC's threads. With a small CPU limit
 * that takes longer than a call's patience. A JVM that merely waits for an answer loads none.
 */
final class Startup {
  private static final long QUIET = 500 * Time.MILLISECOND;
  private static final long LONGEST = 60 * Time.SECOND;

  private static volatile boolean isFinished;
  private static long beganAt = Time.NEVER;
  private static long loaded;
  private static long loadedAt;

  private Startup() {}

  /** A sidecar has answered, so everything is loaded. */
  static void finish() {
    if (!isFinished) {
      isFinished = true;
    }
  }

  static boolean isUnderWay() {
    return !isFinished && isLoading();
  }

  private static synchronized boolean isLoading() {
    long count;
    try {
      count = ManagementFactory.getClassLoadingMXBean().getTotalLoadedClassCount();
    } catch (LinkageError | SecurityException noManagement) {
      finish();
      return false;
    }
    long now = Time.now();
    beganAt = Math.min(beganAt, now);
    if (count != loaded) {
      loaded = count;
      loadedAt = now;
    }
    return now - loadedAt < QUIET && now - beganAt < LONGEST;
  }
}
