package io.sidelock.concurrent;

import static java.util.Objects.requireNonNull;

import io.sidelock.Options;
import io.sidelock.Sidelock;

/**
 * Makes locks that belong to a thread and are re-entrant. It is thread-safe, and keeps nothing for
 * a name that is not held.
 *
 * <p>Its locks of one name are one lock, however often they are made. Those of another {@code
 * Locks} are strangers to them, as those of another process are.
 */
public final class Locks {
  private final Polls polls;
  private final Options options;
  private final Holdings holdings = new Holdings();

  /** With a ttl of 10 s, which is renewed until the unlock. */
  public Locks(Sidelock client) {
    this(client, new Options());
  }

  /** Every hold is taken with {@code options}. {@code tryLock} replaces their wait. */
  public Locks(Sidelock client, Options options) {
    this.polls = new Polls(requireNonNull(client));
    this.options = requireNonNull(options);
  }

  /** The exclusive lock of that name, not yet taken. It is also the name's write lock. */
  public FencedLock named(String name) {
    return new FencedLock(polls, options, holdings, requireNonNull(name), Access.WRITE);
  }

  /** The read lock and the write lock of that name, not yet taken. */
  public FencedReadWriteLock readWrite(String name) {
    var read = new FencedLock(polls, options.shared(), holdings, name, Access.READ);
    return new FencedReadWriteLock(read, named(name));
  }
}
