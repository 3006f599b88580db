package io.sidelock.concurrent;

import io.sidelock.Hold;
import io.sidelock.LostException;
import io.sidelock.Options;
import io.sidelock.concurrent.Holdings.Holding;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;

/**
 * A fair, re-entrant lock across processes, which belongs to the thread that took it.
 *
 * <p>Unlike a lock in memory it can be lost. Then re-entry and the last {@link #unlock} throw
 * {@link LostException}, and the thread can take the lock afresh once it has unlocked as often as
 * it locked. An outage throws too, so a {@code tryLock} that returns false means busy.
 */
public final class FencedLock implements Lock {
  private final Polls polls;
  private final Options options;
  private final Holdings holdings;
  private final String name;
  private final Access access;

  FencedLock(Polls polls, Options options, Holdings holdings, String name, Access access) {
    this.polls = polls;
    this.options = options;
    this.holdings = holdings;
    this.name = name;
    this.access = access;
  }

  /** The token of the calling thread's hold. Re-entry keeps it, and so does a loss. */
  public long fencingToken() {
    return hold().fencingToken();
  }

  /** The calling thread's hold, which tells of a loss. Leave closing it to {@link #unlock}. */
  public Hold hold() {
    return entered().hold();
  }

  /**
   * Whether the calling thread has the lock, and its hold is live. A thread that is told of a loss
   * in this way may skip its unlocks, and can still take the lock afresh.
   */
  public boolean isHeldByCurrentThread() {
    if (!isEntered()) {
      return false;
    }
    try {
      hold().check();
      return true;
    } catch (LostException loss) {
      holdings.disown(name);
      return false;
    }
  }

  /** An interrupt is kept for later, but sends the thread to the back of the queue. */
  @Override
  public void lock() {
    uninterruptibly(
        () -> {
          lockInterruptibly();
          return true;
        });
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    if (wouldWaitForItself()) {
      throw new IllegalStateException(
          "this thread reads \"" + name + "\", so it must unlock that before it can write");
    }
    if (!reenter()) {
      holdings.add(name, polls.lock(name, options), access);
    }
  }

  /** Unlike a {@code ReentrantLock}, it does not pass those who are waiting. */
  @Override
  public boolean tryLock() {
    return uninterruptibly(() -> tryLock(0, TimeUnit.NANOSECONDS));
  }

  /** A thread that tries again at once keeps its place in the queue from its second try on. */
  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    if (wouldWaitForItself()) {
      return false;
    }
    if (reenter()) {
      return true;
    }
    var wait = Duration.ofNanos(Math.max(unit.toNanos(time), 0));
    Optional<Hold> hold = polls.tryLock(name, access, options, wait);
    hold.ifPresent(it -> holdings.add(name, it, access));
    return hold.isPresent();
  }

  /**
   * The last unlock frees the lock.
   *
   * @throws LostException from the last unlock, if the work was not protected to its end
   */
  @Override
  public void unlock() {
    Holding holding = entered();
    holding.entries().remove(holding.entries().lastIndexOf(access));
    if (holding.entries().isEmpty()) {
      holdings.remove(name);
      holding.hold().close();
    }
  }

  /** Always throws: no signal could reach another process. */
  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("a lock across processes has no conditions");
  }

  @Override
  public String toString() {
    return (access == Access.READ ? "read lock \"" : "lock \"") + name + "\"";
  }

  /** False if the thread has to take the lock afresh. */
  private boolean reenter() throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    Holding holding = holdings.of(name);
    if (holding == null) {
      return false;
    }
    if (holding.isDisowned()) {
      holdings.remove(name);
      closeLost(holding.hold());
      return false;
    }
    // To take a lost lock afresh would hide the gap from the outer section.
    holding.hold().check();
    holding.entries().add(access);
    return true;
  }

  /** A hold that an operator has recalled keeps its name until it is closed. */
  private static void closeLost(Hold hold) {
    try {
      hold.close();
    } catch (LostException known) {
      // The thread has been told.
    }
  }

  private boolean wouldWaitForItself() {
    Holding holding = holdings.of(name);
    return access == Access.WRITE
        && holding != null
        && holding.granted() == Access.READ
        && !holding.isDisowned();
  }

  private boolean isEntered() {
    Holding holding = holdings.of(name);
    return holding != null && holding.entries().contains(access);
  }

  private Holding entered() {
    if (!isEntered()) {
      throw new IllegalMonitorStateException("this thread does not hold the " + this);
    }
    return holdings.of(name);
  }

  private static boolean uninterruptibly(Attempt attempt) {
    boolean wasInterrupted = false;
    try {
      while (true) {
        try {
          return attempt.run();
        } catch (InterruptedException interrupt) {
          wasInterrupted = true;
        }
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private interface Attempt {
    boolean run() throws InterruptedException;
  }
}
