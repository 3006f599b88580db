package io.sidelock.shedlock;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.Optional;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;

/**
 * Runs a task only with the locks of two providers, and so excludes pods that have either one. Roll
 * it out between the old provider and the new.
 */
public final class BothLockProviders implements ExtensibleLockProvider {
  private final LockProvider first;
  private final LockProvider second;

  /** Every pod must name them in the same order, or two can each get one lock and both skip. */
  public BothLockProviders(LockProvider first, LockProvider second) {
    this.first = requireNonNull(first);
    this.second = requireNonNull(second);
  }

  @Override
  public Optional<SimpleLock> lock(LockConfiguration configuration) {
    return first.lock(configuration).flatMap(outer -> addSecond(outer, configuration));
  }

  private Optional<SimpleLock> addSecond(SimpleLock outer, LockConfiguration configuration) {
    Optional<SimpleLock> inner = Optional.empty();
    try {
      inner = second.lock(configuration);
      return inner.map(lock -> new Both(outer, lock));
    } finally {
      if (inner.isEmpty()) {
        outer.unlock();
      }
    }
  }

  /** Keeps each lock's successor, so that an extension that got halfway can still be unlocked. */
  private static final class Both implements SimpleLock {
    private SimpleLock outer;
    private SimpleLock inner;

    Both(SimpleLock outer, SimpleLock inner) {
      this.outer = outer;
      this.inner = inner;
    }

    @Override
    public void unlock() {
      try {
        inner.unlock();
      } finally {
        outer.unlock();
      }
    }

    @Override
    public Optional<SimpleLock> extend(Duration atMostFor, Duration atLeastFor) {
      Optional<SimpleLock> extended = outer.extend(atMostFor, atLeastFor);
      if (extended.isPresent()) {
        outer = extended.get();
        extended = inner.extend(atMostFor, atLeastFor);
        inner = extended.orElse(inner);
      }
      return extended.map(any -> this);
    }
  }
}
