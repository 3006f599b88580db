package io.sidelock.adapters;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sidelock.spring.SidelockLockRegistry;
import java.time.DayOfWeek;
import java.time.Duration;
import java.time.LocalDate;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.Test;
import org.springframework.integration.leader.Context;
import org.springframework.integration.leader.DefaultCandidate;
import org.springframework.integration.support.leader.LockRegistryLeaderInitiator;

class LockRegistryTest {
  private final String prefix = UUID.randomUUID() + ":";
  private final SidelockLockRegistry one = new SidelockLockRegistry(Pod.ONE.client, prefix);
  private final SidelockLockRegistry two = new SidelockLockRegistry(Pod.TWO.client, prefix);

  @Test
  void aLeaderGivesUpItsLeadWhenItsKeyIsDeletedAndCanLeadAgain() throws Exception {
    var first = new Contender(one);
    var second = new Contender(two);
    try {
      first.initiator.start();
      long firstToken = first.grants.take();
      second.initiator.start();

      Etcd.deleteHolder(prefix + "boss");

      first.revocations.take();
      // Either may win, so stop the first until the second leads.
      first.initiator.stop();
      long secondToken = second.grants.take();
      assertThat(secondToken).isGreaterThan(firstToken);

      Etcd.deleteHolder(prefix + "boss");

      second.revocations.take();
      long thirdToken = second.grants.take();
      assertThat(thirdToken).isGreaterThan(secondToken);
      assertThat(Pod.ONE.client.check(prefix + "boss", thirdToken)).isTrue();
    } finally {
      first.initiator.stop();
      second.initiator.stop();
    }
    second.revocations.take();
    assertThat(Pod.ONE.findsBusy(prefix + "boss")).isFalse();
  }

  @Test
  void lockedWorkExcludesAnotherPodAndReachesItsToken() throws Exception {
    one.executeLocked(
        "order",
        () -> {
          long token = one.obtain("order").fencingToken();
          assertThat(Pod.TWO.client.check(prefix + "order", token)).isTrue();
          assertThatThrownBy(() -> two.executeLocked("order", Duration.ZERO, () -> {}))
              .isInstanceOf(TimeoutException.class);
        });

    assertThat(two.executeLocked("order", Duration.ZERO, () -> "done")).isEqualTo("done");
  }

  @Test
  void aKeyMustReadTheSameInEveryProcess() throws Exception {
    var id = UUID.randomUUID();
    var names =
        Map.<Object, String>of(
            id,
            id.toString(),
            42L,
            "42",
            DayOfWeek.MONDAY,
            "MONDAY",
            true,
            "true",
            LocalDate.of(2026, 1, 31),
            "2026-01-31",
            new Order(7),
            "Order[id=7]");

    for (var key : names.keySet()) {
      assertThat(one.executeLocked(key, () -> Pod.TWO.findsBusy(prefix + names.get(key)))).isTrue();
    }
    assertThatIllegalArgumentException().isThrownBy(() -> one.obtain(null));
    for (Object unstable : List.of(new Object(), new byte[1], Set.of(1, 2), new Date())) {
      assertThatIllegalArgumentException().isThrownBy(() -> one.obtain(unstable));
      assertThatIllegalArgumentException().isThrownBy(() -> one.obtain(new Order(unstable)));
    }
  }

  @Test
  void aKeyWhoseTextIsNoValidNameStillExcludesOnlyItsEquals() throws Exception {
    for (String key : List.of("k".repeat(600), "two\nlines")) {
      one.executeLocked(
          key,
          () -> {
            assertThat(two.obtain(key).tryLock()).isFalse();
            assertThat(two.executeLocked(key + "!", Duration.ZERO, () -> true)).isTrue();
          });
    }
  }

  @Test
  void anIdleFollowerWritesNothingAndStillTakesOver() throws Exception {
    var lead = one.obtain("boss");
    lead.lock();
    var follower = new Contender(two);
    var misses = new Semaphore(0);
    follower.initiator.setPublishFailedEvents(true);
    follower.initiator.setApplicationEventPublisher(event -> misses.release());
    try {
      follower.initiator.start();
      misses.acquire(2);
      var before = Etcd.revisions(prefix + "boss");

      misses.drainPermits();
      misses.acquire(3);

      assertThat(Etcd.revisions(prefix + "boss")).hasSize(2).isEqualTo(before);
      lead.unlock();
      assertThat(Pod.ONE.client.check(prefix + "boss", follower.grants.take())).isTrue();
    } finally {
      follower.initiator.stop();
    }
  }

  private record Order(Object id) {}

  private static final class Contender extends DefaultCandidate {
    final BlockingQueue<Long> grants = new LinkedBlockingQueue<>();
    final BlockingQueue<Context> revocations = new LinkedBlockingQueue<>();
    final LockRegistryLeaderInitiator initiator;

    private final SidelockLockRegistry registry;

    Contender(SidelockLockRegistry registry) {
      super(UUID.randomUUID().toString(), "boss");
      this.registry = registry;
      initiator = new LockRegistryLeaderInitiator(registry, this);
      initiator.setApplicationEventPublisher(event -> {});
    }

    @Override
    public void onGranted(Context context) {
      grants.add(registry.obtain(context.getRole()).fencingToken());
    }

    @Override
    public void onRevoked(Context context) {
      revocations.add(context);
    }
  }
}
