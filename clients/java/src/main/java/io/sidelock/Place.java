package io.sidelock;

import java.time.Duration;
import java.util.Optional;

/**
 * A place in a lock's queue. Unlike a series of calls with a short wait, it moves up and costs etcd
 * no writes. Keep asking or close it: once it is granted, it holds the lock.
 */
public final class Place implements AutoCloseable {
  private final Waiting waiting;

  Place(Waiting waiting) {
    this.waiting = waiting;
  }

  /**
   * The hold, or empty if others are still ahead after {@code time}. An outage can take longer, up
   * to the client's patience. A hold or an exception ends the place.
   *
   * @throws IllegalStateException if it was closed, or has given its hold
   */
  public Optional<Hold> await(Duration time) throws InterruptedException {
    return Optional.ofNullable(waiting.await(Time.now() + Time.nanos(time))).map(Hold::new);
  }

  /** Leaves the queue. It does nothing to a hold that {@link #await} has returned. */
  @Override
  public void close() {
    waiting.session.locked(() -> waiting.end(null));
  }
}
