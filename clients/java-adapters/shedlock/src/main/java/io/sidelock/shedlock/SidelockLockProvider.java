package io.sidelock.shedlock;

import static java.util.Objects.requireNonNull;

import io.sidelock.Sidelock;
import java.util.Optional;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.SimpleLock;

/**
 * ShedLock's locks on sidelock. A name stays taken for {@code lockAtMostFor} whatever happens to
 * the sidecar or etcd, because ShedLock cannot stop a task. An outage throws {@code LockException}.
 *
 * <ul>
 *   <li>{@code lockAtLeastFor} is the hold's min_hold, so it is at most 30 days.
 *   <li>{@code lockAtMostFor} may have any length. The hold's ttl is that and a second, so if the
 *       sidecar dies too, the name can stay taken for such a ttl from then, not from the grant.
 *   <li>The longest ttl is 24 h. With a longer {@code lockAtMostFor} the hold is renewed, and an
 *       outage or a dead app frees the name after a day.
 *   <li>When a task or {@code KeepAliveLockProvider} extends the lock, both durations count anew
 *       and the token stays. In an outage it goes on trying, and it fails only if the lock has run
 *       out or was removed.
 * </ul>
 */
public final class SidelockLockProvider implements ExtensibleLockProvider {
  private final Sidelock client;
  private final String prefix;
  private final boolean interruptsOnRecall;

  /** A lock has the name of its task. */
  public SidelockLockProvider(Sidelock client) {
    this(client, "");
  }

  /** A lock's name is {@code prefix} followed by the name of its task. */
  public SidelockLockProvider(Sidelock client, String prefix) {
    this(client, prefix, false);
  }

  private SidelockLockProvider(Sidelock client, String prefix, boolean interruptsOnRecall) {
    this.client = requireNonNull(client);
    this.prefix = requireNonNull(prefix);
    this.interruptsOnRecall = interruptsOnRecall;
  }

  /**
   * A provider like this one that also interrupts a task's thread when an operator runs {@code
   * sidelock release}. Otherwise a recall is only logged.
   */
  public SidelockLockProvider interruptingOnRecall() {
    return new SidelockLockProvider(client, prefix, true);
  }

  /**
   * The token of the innermost task that runs on this thread. A task that has outlived its lock
   * still gets its own token, which is what lets a resource refuse it.
   *
   * @throws IllegalStateException if no task with a lock runs on this thread
   */
  public static long fencingToken() {
    return Task.innermost().fencingToken();
  }

  @Override
  public Optional<SimpleLock> lock(LockConfiguration configuration) {
    String name = prefix + configuration.getName();
    return TimedHold.take(client, name, configuration)
        .map(hold -> Task.start(name, hold, interruptsOnRecall));
  }
}
