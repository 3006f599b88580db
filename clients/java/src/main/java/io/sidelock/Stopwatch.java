package io.sidelock;

/** Measures an outage from its first reading, less the time of our own pauses and start. */
final class Stopwatch {
  /** Read it this often. What a gap has over twice that is taken for a pause. */
  static final long PERIOD = 100 * Time.MILLISECOND;

  private long elapsed;
  private long readAt = Time.NEVER;

  long read() {
    long now = Time.now();
    if (readAt != Time.NEVER && !Startup.isUnderWay()) {
      elapsed += Math.min(now - readAt, 2 * PERIOD);
    }
    readAt = now;
    return elapsed;
  }

  void reset() {
    elapsed = 0;
    readAt = Time.NEVER;
  }
}
