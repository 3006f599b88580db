package io.sidelock.concurrent;

import io.sidelock.Hold;
import io.sidelock.LostException;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;

/** What each thread holds. Every method that is not private is about the calling thread. */
final class Holdings {
  /**
   * One hold, and the thread's entries into it that are not yet unlocked. It is disowned once the
   * thread has been told that it does not hold the lock.
   */
  record Holding(Hold hold, Access granted, List<Access> entries, boolean isDisowned) {}

  private static final Duration PATROL_PERIOD = Duration.ofSeconds(1);

  private final Map<ThreadAndName, Holding> holdings = new ConcurrentHashMap<>();
  private final AtomicBoolean isPatrolled = new AtomicBoolean();

  /** Null if the thread does not hold the name. */
  Holding of(String name) {
    return holdings.get(new ThreadAndName(name));
  }

  void add(String name, Hold hold, Access access) {
    holdings.put(
        new ThreadAndName(name),
        new Holding(hold, access, new ArrayList<>(List.of(access)), false));
    planPatrol();
  }

  void disown(String name) {
    holdings.computeIfPresent(
        new ThreadAndName(name),
        (key, old) -> new Holding(old.hold(), old.granted(), old.entries(), true));
  }

  void remove(String name) {
    holdings.remove(new ThreadAndName(name));
  }

  private void planPatrol() {
    if (!holdings.isEmpty() && isPatrolled.compareAndSet(false, true)) {
      Chores.after(PATROL_PERIOD, this::patrol);
    }
  }

  /** Only its thread can unlock a lock, so that of a dead thread would be renewed for ever. */
  private void patrol() {
    isPatrolled.set(false);
    planPatrol();
    var dead = holdings.keySet().stream().filter(key -> !key.thread().isAlive()).toList();
    if (!dead.isEmpty()) {
      // An unlock can take seconds.
      Chores.daemon(() -> dead.forEach(this::free)).start();
    }
  }

  private void free(ThreadAndName dead) {
    Holding holding = holdings.remove(dead);
    if (holding == null) {
      return;
    }
    try {
      holding.hold().close();
      String warning = "the thread \"{0}\" ended without unlocking, so its {1} was closed";
      System.getLogger("io.sidelock")
          .log(Level.WARNING, warning, dead.thread().getName(), holding.hold());
    } catch (LostException loss) {
      // Nobody is left to tell.
    }
  }
}
