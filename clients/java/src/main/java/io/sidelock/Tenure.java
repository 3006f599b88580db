package io.sidelock;

/** One hold of a partition, and the thread that works under it. */
final class Tenure {
  final Hold hold;
  private final Hold membership;
  private final Thread thread = Thread.currentThread();
  private volatile boolean isTold;

  Tenure(Hold hold, Hold membership) {
    this.hold = hold;
    this.membership = membership;
  }

  boolean isStopped() {
    return isTold || hold.held.lossOrNull() != null || membership.held.lossOrNull() != null;
  }

  /** Interrupts only once, so that neither a clean-up nor a later hold meets a late notice. */
  synchronized void stop() {
    if (!isTold) {
      isTold = true;
      thread.interrupt();
    }
  }
}
