package io.sidelock.concurrent;

import java.util.concurrent.locks.ReadWriteLock;

/**
 * Many readers or one writer, in the order in which they asked.
 *
 * <p>A writer may also take the read lock, and then excludes everyone until it has unlocked both. A
 * reader cannot take the write lock, because it would wait for itself: {@code lock} throws {@link
 * IllegalStateException}, and {@code tryLock} returns false.
 */
public final class FencedReadWriteLock implements ReadWriteLock {
  private final FencedLock read;
  private final FencedLock write;

  FencedReadWriteLock(FencedLock read, FencedLock write) {
    this.read = read;
    this.write = write;
  }

  @Override
  public FencedLock readLock() {
    return read;
  }

  @Override
  public FencedLock writeLock() {
    return write;
  }
}
