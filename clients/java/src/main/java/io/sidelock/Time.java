package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.concurrent.locks.Condition;
import java.util.function.LongSupplier;

/** Moments and spans, in nanoseconds on a monotonic clock that counts a suspend. */
final class Time {
  static final long MILLISECOND = 1_000_000;
  static final long SECOND = 1000 * MILLISECOND;

  /** Longer than any process runs, and short enough to add without overflow. */
  static final long FOREVER = Long.MAX_VALUE / 4;

  /** The moment of what is not due at all. */
  static final long NEVER = Long.MAX_VALUE;

  private static final long ORIGIN = System.nanoTime();

  private Time() {}

  static long now() {
    return System.nanoTime() - ORIGIN + Suspends.total();
  }

  /**
   * Waits for a signal or for the moment that {@code next} gives, again and again until that is
   * {@link #NEVER}. An interrupt is kept for later.
   */
  static void awaitUninterruptibly(Condition condition, LongSupplier next) {
    boolean wasInterrupted = false;
    for (long moment = next.getAsLong(); moment != NEVER; moment = next.getAsLong()) {
      try {
        condition.awaitNanos(moment - now());
      } catch (InterruptedException interrupt) {
        wasInterrupted = true;
      }
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** From zero to {@link #FOREVER}. */
  static long nanos(Duration span) {
    return Math.max(0, Math.min(NANOSECONDS.convert(span), FOREVER));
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
