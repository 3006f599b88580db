package io.sidelock.concurrent;

import io.sidelock.BusyException;
import io.sidelock.Hold;
import io.sidelock.Options;
import io.sidelock.Place;
import io.sidelock.Sidelock;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Lets a thread that calls a timed {@code tryLock} in a loop keep one place in the queue.
 *
 * <p>Spring's leader initiator does that all day, and each wait of its own would write to etcd
 * twice. A first attempt leaves nothing behind, since it may well be the only one.
 */
final class Polls {
  /** A call within this time of a failed one goes on with it. A grant can sit unused as long. */
  private static final Duration GAP = Duration.ofMillis(250);

  /** A failed attempt. Not a record, since the timer must tell it from an equal later one. */
  private static final class Miss {
    final Access access;
    // Null after a first attempt.
    final Place place;

    Miss(Access access, Place place) {
      this.access = access;
      this.place = place;
    }

    void leave() {
      if (place != null) {
        place.close();
      }
    }
  }

  private final Sidelock client;
  private final Map<ThreadAndName, Miss> misses = new ConcurrentHashMap<>();

  Polls(Sidelock client) {
    this.client = client;
  }

  /** Waits as the options say, and not behind the thread's own place. */
  Hold lock(String name, Options options) throws InterruptedException {
    Miss earlier = misses.remove(new ThreadAndName(name));
    if (earlier != null) {
      earlier.leave();
    }
    return client.lock(name, options);
  }

  Optional<Hold> tryLock(String name, Access access, Options options, Duration time)
      throws InterruptedException {
    var key = new ThreadAndName(name);
    Miss earlier = misses.remove(key);
    if (earlier != null && earlier.access == access && !time.isZero()) {
      Place place = earlier.place != null ? earlier.place : client.enqueue(name, options);
      Optional<Hold> hold = place.await(time);
      if (hold.isEmpty()) {
        remember(key, new Miss(access, place));
      }
      return hold;
    }
    if (earlier != null) {
      earlier.leave();
    }
    try {
      return Optional.of(client.lock(name, options.waitAtMost(time)));
    } catch (BusyException busy) {
      if (!time.isZero()) {
        remember(key, new Miss(access, null));
      }
      return Optional.empty();
    }
  }

  private void remember(ThreadAndName key, Miss miss) {
    misses.put(key, miss);
    Chores.after(
        GAP,
        () -> {
          if (misses.remove(key, miss)) {
            miss.leave();
          }
        });
  }
}
