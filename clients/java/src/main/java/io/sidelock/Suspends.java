package io.sidelock;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.FileInputStream;
import java.io.IOException;

/**
 * Counts the time for which Linux was suspended, which {@link System#nanoTime} leaves out.
 *
 * <p>The system's uptime counts it, but is coarse and slow to read. So it is asked only when the
 * wall clock has jumped, to tell a suspend from a step of that clock.
 */
final class Suspends {
  /** More than the rounding of the system's uptime. */
  private static final long JUMP = 20 * Time.MILLISECOND;

  private static volatile long wallAhead = wallAhead();
  private static volatile long total;
  private static final Long FIRST_UPTIME_AHEAD = uptimeAhead();

  private Suspends() {}

  static long total() {
    if (FIRST_UPTIME_AHEAD != null && Math.abs(wallAhead() - wallAhead) > JUMP) {
      count();
    }
    return total;
  }

  private static synchronized void count() {
    long jumpedTo = wallAhead();
    Long ahead = uptimeAhead();
    if (ahead != null) {
      total = Math.max(total, ahead - FIRST_UPTIME_AHEAD);
      // Last, so that no other thread takes the old total for current.
      wallAhead = jumpedTo;
    }
  }

  private static long wallAhead() {
    return System.currentTimeMillis() * Time.MILLISECOND - System.nanoTime();
  }

  /** Null where there is no such file. */
  private static Long uptimeAhead() {
    long least = Long.MAX_VALUE;
    // The least of a few, because a pause between the two clocks would add to one.
    for (int i = 0; i < 3; i++) {
      long before = System.nanoTime();
      try (var file = new FileInputStream("/proc/uptime")) {
        String seconds = new String(file.readNBytes(64), US_ASCII).split(" ")[0];
        least = Math.min(least, (long) (Double.parseDouble(seconds) * Time.SECOND) - before);
      } catch (IOException | NumberFormatException | SecurityException unreadable) {
        return null;
      }
    }
    return least;
  }
}
