package io.sidelock;

/** A partition that this worker owns. Its thread is interrupted when the work has to return. */
public final class Partition {
  /** The work of {@link Sidelock#partitions}. */
  @FunctionalInterface
  public interface Work {
    /** Works on the partition until it is interrupted, or sees {@link Partition#isStopped}. */
    void run(Partition partition) throws Exception;
  }

  private final int number;
  private final Tenure tenure;
  private volatile boolean hasEnded;

  Partition(int number, Tenure tenure) {
    this.number = number;
    this.tenure = tenure;
  }

  /** From 0. */
  public int number() {
    return number;
  }

  /** Higher than the token of every earlier owner of this partition. */
  public long fencingToken() {
    return tenure.hold.fencingToken();
  }

  /**
   * Throws {@link LostException} unless its lock is live, as it is while the work stops to move.
   */
  public void check() {
    tenure.hold.check();
  }

  /**
   * Whether the work has to return, or has. Unlike an interrupt, nothing clears this, and it reads
   * the clock, so a pause shows.
   */
  public boolean isStopped() {
    return hasEnded || tenure.isStopped();
  }

  @Override
  public String toString() {
    return tenure.hold.toString();
  }

  /** What this run of the work has left running must not go on beside the next. */
  void end() {
    hasEnded = true;
  }
}
