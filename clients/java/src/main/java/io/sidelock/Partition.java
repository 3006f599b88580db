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
  private final Hold hold;
  private final Hold membership;
  private final Thread thread = Thread.currentThread();
  private volatile boolean isTold;

  Partition(int number, Hold hold, Hold membership) {
    this.number = number;
    this.hold = hold;
    this.membership = membership;
  }

  /** From 0. */
  public int number() {
    return number;
  }

  /** Higher than the token of every earlier owner of this partition. */
  public long fencingToken() {
    return hold.fencingToken();
  }

  /**
   * Throws {@link LostException} unless its lock is live, as it is while the work stops to move.
   */
  public void check() {
    hold.check();
  }

  /**
   * Whether the work has to return. Unlike an interrupt, nothing clears this, and it reads the
   * clock, so a pause shows.
   */
  public boolean isStopped() {
    return isTold || hold.held.lossOrNull() != null || membership.held.lossOrNull() != null;
  }

  @Override
  public String toString() {
    return hold.toString();
  }

  /** Interrupts only once, so that neither a clean-up nor a later hold meets a late notice. */
  synchronized void stop() {
    if (!isTold) {
      isTold = true;
      thread.interrupt();
    }
  }
}
