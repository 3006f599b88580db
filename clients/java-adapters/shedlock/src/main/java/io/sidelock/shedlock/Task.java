package io.sidelock.shedlock;

import java.time.Duration;
import java.util.Deque;
import java.util.Optional;
import java.util.concurrent.ConcurrentLinkedDeque;
import net.javacrumbs.shedlock.core.ClockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;

/** One run of a task, from its lock to its unlock, which may come after its hold has ended. */
final class Task {
  // Concurrent, because ShedLock lets any thread unlock.
  private static final ThreadLocal<Deque<Task>> RUNNING =
      ThreadLocal.withInitial(ConcurrentLinkedDeque::new);

  private final Deque<Task> ofItsThread = RUNNING.get();
  private final Thread thread = Thread.currentThread();
  private final String name;
  private final TimedHold hold;
  // The only one that may be used. Null after the unlock.
  private Lock current = new Lock();

  private Task(String name, TimedHold hold) {
    this.name = name;
    this.hold = hold;
  }

  static SimpleLock start(String name, TimedHold hold, boolean interruptsOnRecall) {
    var task = new Task(name, hold);
    if (interruptsOnRecall) {
      hold.onRecall(task::interrupt);
    }
    // Code that leaves its locks to run out would pile them up.
    task.ofItsThread.removeIf(earlier -> earlier.name.equals(name));
    task.ofItsThread.push(task);
    return task.current;
  }

  static Task innermost() {
    Task task = RUNNING.get().peek();
    if (task == null) {
      throw new IllegalStateException("no task with a lock from sidelock runs on this thread");
    }
    return task;
  }

  long fencingToken() {
    return hold.fencingToken();
  }

  /** After the unlock, the thread is another task's. */
  private synchronized void interrupt() {
    if (current != null) {
      thread.interrupt();
    }
  }

  /**
   * Not an {@code AbstractSimpleLock}: after a failed extension that refuses the unlock in
   * ShedLock's own {@code finally}, which hides why the task failed.
   */
  private final class Lock implements SimpleLock {
    @Override
    public void unlock() {
      synchronized (Task.this) {
        requireCurrent();
        current = null;
        ofItsThread.remove(Task.this);
        hold.release();
      }
    }

    @Override
    public Optional<SimpleLock> extend(Duration atMostFor, Duration atLeastFor) {
      synchronized (Task.this) {
        requireCurrent();
        if (!hold.extend(new LockConfiguration(ClockProvider.now(), name, atMostFor, atLeastFor))) {
          return Optional.empty();
        }
        current = new Lock();
        return Optional.of(current);
      }
    }

    private void requireCurrent() {
      if (current != this) {
        throw new IllegalStateException("lock \"" + name + "\" was already unlocked or extended");
      }
    }
  }
}
