package io.sidelock.concurrent;

import io.sidelock.Hold;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** What each thread holds. Every method is about the calling thread. */
final class Holdings {
  /**
   * One hold, and the thread's entries into it that are not yet unlocked. It is disowned once the
   * thread has been told that it does not hold the lock.
   */
  record Holding(Hold hold, Access granted, List<Access> entries, boolean isDisowned) {}

  private record Key(Thread thread, String name) {
    Key(String name) {
      this(Thread.currentThread(), name);
    }
  }

  private final Map<Key, Holding> holdings = new ConcurrentHashMap<>();

  /** Null if the thread does not hold the name. */
  Holding of(String name) {
    return holdings.get(new Key(name));
  }

  void add(String name, Hold hold, Access access) {
    holdings.put(new Key(name), new Holding(hold, access, new ArrayList<>(List.of(access)), false));
  }

  void disown(String name) {
    holdings.computeIfPresent(
        new Key(name), (key, old) -> new Holding(old.hold(), old.granted(), old.entries(), true));
  }

  void remove(String name) {
    holdings.remove(new Key(name));
  }
}
