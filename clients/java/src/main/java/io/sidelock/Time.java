package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;

/** Moments and spans, in nanoseconds on a monotonic clock that counts a suspend. */
final class Time {
  static final long MILLISECOND = 1_000_000;
  static final long SECOND = 1000 * MILLISECOND;

  /** Longer than any process runs, and short enough to add without overflow. */
  static final long FOREVER = Long.MAX_VALUE / 4;

  private static final long LONGEST_CATCH_UP = 500 * MILLISECOND;
  private static final long ORIGIN = System.nanoTime();

  private Time() {}

  static long now() {
    return System.nanoTime() - ORIGIN + Suspends.total();
  }

  /**
   * When to give a verdict on a deadline that has passed. If that is noticed late, this process was
   * paused, and what arrived meanwhile is still unread.
   */
  static long caughtUp(long deadline) {
    long now = now();
    return now + Math.min(now - deadline, LONGEST_CATCH_UP);
  }

  static long nanos(Duration span) {
    return Math.min(NANOSECONDS.convert(span), FOREVER);
  }

  static long nanos(com.google.protobuf.Duration span) {
    return nanos(Duration.ofSeconds(span.getSeconds(), span.getNanos()));
  }

  static com.google.protobuf.Duration toProto(Duration span) {
    return com.google.protobuf.Duration.newBuilder()
        .setSeconds(span.getSeconds())
        .setNanos(span.getNano())
        .build();
  }
}
