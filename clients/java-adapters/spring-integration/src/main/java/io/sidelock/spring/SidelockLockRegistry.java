package io.sidelock.spring;

import static java.util.Objects.requireNonNull;

import io.sidelock.Options;
import io.sidelock.Sidelock;
import io.sidelock.concurrent.FencedLock;
import io.sidelock.concurrent.Locks;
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

  /**
   * The key stands for its {@code toString}, and an enum constant for its name. A text that is too
   * long for a name, or has control characters, is replaced by its hash.
   *
   * @throws IllegalArgumentException if that text is known to differ between processes
   */
  @Override
  public FencedLock obtain(Object key) {
    return locks.named(Keys.name(prefix, key));
  }
}
