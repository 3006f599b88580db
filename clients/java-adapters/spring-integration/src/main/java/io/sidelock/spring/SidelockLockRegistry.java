package io.sidelock.spring;

import static java.util.Objects.requireNonNull;

import io.sidelock.Options;
import io.sidelock.Sidelock;
import io.sidelock.concurrent.FencedLock;
import io.sidelock.concurrent.Locks;
import java.util.UUID;
import org.springframework.integration.support.locks.LockRegistry;

/** Spring Integration's locks on sidelock. It caches none, so there are none to expire. */
public final class SidelockLockRegistry implements LockRegistry<FencedLock> {
  private final Locks locks;
  private final String prefix;

  /** A lock's name is {@code prefix} followed by its key. */
  public SidelockLockRegistry(Sidelock client, String prefix) {
    this(client, prefix, new Options());
  }

  /** As {@link #SidelockLockRegistry(Sidelock, String)}, and every hold has {@code options}. */
  public SidelockLockRegistry(Sidelock client, String prefix, Options options) {
    this.locks = new Locks(client, options);
    this.prefix = requireNonNull(prefix);
  }

  /** The key is text, a number, a UUID or an enum constant. */
  @Override
  public FencedLock obtain(Object key) {
    if (key instanceof Enum<?> constant) {
      return locks.named(prefix + constant.name());
    }
    if (key instanceof CharSequence || key instanceof Number || key instanceof UUID) {
      return locks.named(prefix + key);
    }
    // Its toString may show an address, and then no two processes would exclude each other.
    throw new IllegalArgumentException(
        "a lock key must be text, a number, a UUID or an enum constant, not "
            + (key == null ? "null" : key.getClass().getName()));
  }
}
