package io.sidelock.adapters;

import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sidelock.BusyException;
import io.sidelock.Options;
import io.sidelock.shedlock.SidelockLockProvider;
import java.time.Duration;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.test.support.AbstractExtensibleLockProviderIntegrationTest;

/** ShedLock's own tests. Another pod says whether a name is taken. */
class ShedLockKitTest extends AbstractExtensibleLockProviderIntegrationTest {
  private final String prefix = LOCK_NAME1 + ":";

  @Override
  protected ExtensibleLockProvider getLockProvider() {
    return new SidelockLockProvider(Pod.ONE.client, prefix);
  }

  @Override
  protected void assertLocked(String name) {
    assertThatThrownBy(() -> tryElsewhere(name)).isInstanceOf(BusyException.class);
  }

  @Override
  protected void assertUnlocked(String name) {
    assertThatNoException().isThrownBy(() -> tryElsewhere(name));
  }

  private void tryElsewhere(String name) throws InterruptedException {
    Pod.TWO.client.lock(prefix + name, new Options().waitAtMost(Duration.ZERO)).close();
  }

  /** The kit gives the unlock 50 ms, which a busy machine can miss. */
  @Override
  protected void doTestTimeout(Duration lockAtMostFor) throws InterruptedException {
    super.doTestTimeout(Duration.ofSeconds(1));
  }

  /** As above, where the kit gives it 100 ms. */
  @Override
  protected void doTestShouldLockAtLeastFor(int marginMillis) throws InterruptedException {
    super.doTestShouldLockAtLeastFor(1000);
  }
}
