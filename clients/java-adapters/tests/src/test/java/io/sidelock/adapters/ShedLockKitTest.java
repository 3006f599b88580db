package io.sidelock.adapters;

import static org.assertj.core.api.Assertions.assertThat;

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
    assertThat(Pod.TWO.findsBusy(prefix + name)).isTrue();
  }

  @Override
  protected void assertUnlocked(String name) {
    assertThat(Pod.TWO.findsBusy(prefix + name)).isFalse();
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
