package io.sidelock;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/** Looks for a loss before it says "not yet": after a pause, the app may run before any timer. */
final class LossNotice extends CompletableFuture<LostException> {
  private final Supplier<LostException> lossOrNull;

  LossNotice(Supplier<LostException> lossOrNull) {
    this.lossOrNull = lossOrNull;
  }

  @Override
  public boolean isDone() {
    LostException loss = super.isDone() ? null : lossOrNull.get();
    if (loss != null) {
      // To complete or join it here would run callbacks on this thread, which they may wait for.
      Background.deliver(() -> complete(loss));
      while (!super.isDone()) {
        LockSupport.parkNanos(Time.MILLISECOND);
      }
    }
    return super.isDone();
  }

  @Override
  public LostException getNow(LostException otherwise) {
    return isDone() ? super.getNow(otherwise) : otherwise;
  }

  @Override
  public LostException get(long timeout, TimeUnit unit)
      throws InterruptedException, ExecutionException, TimeoutException {
    try {
      return super.get(timeout, unit);
    } catch (TimeoutException notYet) {
      if (isDone()) {
        return get();
      }
      throw notYet;
    }
  }
}
