package io.sidelock.adapters;

import static io.sidelock.adapters.Threads.await;
import static io.sidelock.adapters.Threads.inThread;
import static io.sidelock.shedlock.SidelockLockProvider.fencingToken;
import static java.time.Duration.ZERO;
import static java.time.Duration.ofDays;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.springframework.util.ReflectionUtils.accessibleConstructor;

import io.sidelock.BusyException;
import io.sidelock.Options;
import io.sidelock.Sidelock;
import io.sidelock.UnavailableException;
import io.sidelock.shedlock.BothLockProviders;
import io.sidelock.shedlock.SidelockLockProvider;
import io.sidelock.testing.FakeSidecar;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.Semaphore;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;
import net.javacrumbs.shedlock.core.DefaultLockingTaskExecutor;
import net.javacrumbs.shedlock.core.ExtensibleLockProvider;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockExtender;
import net.javacrumbs.shedlock.core.LockExtender.LockCanNotBeExtendedException;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.support.KeepAliveLockProvider;
import net.javacrumbs.shedlock.support.LockException;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/** What ShedLock's own tests leave out. */
class ShedLockTest {
  private final String name = UUID.randomUUID().toString();

  @Test
  void theNameStaysTakenForLockAtMostForThoughTheSidecarDies() throws Exception {
    try (var pod = new Pod()) {
      Instant asked = Instant.now();
      // Longer than a hold with the default ttl outlives its sidecar.
      SimpleLock lock = lock(pod.client, name, ofSeconds(14));

      pod.killSidecar();

      Pod.TWO.client.lock(name).close();
      assertThat(Instant.now()).isAfter(asked.plusSeconds(14));
      lock.unlock();
    }
  }

  @Test
  void theTimeDoesNotStartAgainWhenTheAppDiesLate() throws Exception {
    try (var app = new Sidelock(Pod.ONE.address)) {
      lock(app, name, ofSeconds(10));
      Thread.sleep(8000);
    }

    // A hold that had been renewed would stay for 7 s or more.
    Pod.TWO.client.lock(name, new Options().waitAtMost(ofSeconds(6))).close();
  }

  @Test
  void aTaskUnlocksThroughASidecarThatHasRestarted() {
    try (var pod = new Pod()) {
      SimpleLock lock = lock(pod.client, name, ofHours(1));
      pod.killSidecar();
      pod.startSidecar();
      assertThat(Pod.TWO.findsBusy(name)).isTrue();

      lock.unlock();

      assertThat(Pod.TWO.findsBusy(name)).isFalse();
    }
  }

  @Test
  void aTaskThatOutlivesItsLockKeepsItsTokenAndFreesNobodyElses() throws Exception {
    SimpleLock stuck = lock(Pod.ONE.client, name, ofSeconds(1));
    long token = fencingToken();
    await(() -> !Pod.TWO.findsBusy(name));

    long successor =
        inThread(
                () -> {
                  lock(Pod.ONE.client, name, ofHours(1));
                  return fencingToken();
                })
            .get();

    assertThat(fencingToken()).isEqualTo(token).isLessThan(successor);
    stuck.unlock();
    assertThat(Pod.TWO.client.check(name, successor)).isTrue();
  }

  @Test
  void aRecallInterruptsTheTaskIfAskedTo() throws Exception {
    var provider = new SidelockLockProvider(Pod.ONE.client).interruptingOnRecall();
    SimpleLock lock = provider.lock(times(name, ofHours(1))).orElseThrow();

    var release = Pod.TWO.release(name, fencingToken());

    assertThatThrownBy(() -> Thread.sleep(60_000)).isInstanceOf(InterruptedException.class);
    assertThat(provider.lock(times(name, ofHours(1)))).isEmpty();
    lock.unlock();
    assertThat(release.get()).endsWith("has stopped");
  }

  @Test
  void aRecalledTaskThatHangsIsLoggedAndKeepsItsNameUntilItRunsOut() throws Exception {
    var warnings = new CopyOnWriteArrayList<String>();
    var log = Logger.getLogger("io.sidelock");
    log.setFilter(record -> warnings.add(new SimpleFormatter().formatMessage(record)));
    Instant asked = Instant.now();
    SimpleLock hung = lock(Pod.ONE.client, name, ofSeconds(10));

    var release = Pod.TWO.release(name, fencingToken());

    await(() -> warnings.stream().anyMatch(it -> it.contains("has recalled \"" + name)));
    log.setFilter(null);
    assertThat(release.get()).contains("it ran out");
    assertThat(Instant.now()).isAfter(asked.plusSeconds(10));
    hung.unlock();
  }

  @Test
  void theTokenIsThatOfTheInnermostTask() throws Exception {
    SimpleLock outer = lock(Pod.ONE.client, name, ofHours(1));
    SimpleLock inner = lock(Pod.ONE.client, name + "-inner", ofHours(1));
    assertThat(Pod.TWO.client.check(name + "-inner", fencingToken())).isTrue();

    inner.unlock();

    assertThat(Pod.TWO.client.check(name, fencingToken())).isTrue();
    assertThatThrownBy(inThread(SidelockLockProvider::fencingToken)::get)
        .hasCauseInstanceOf(IllegalStateException.class);
    outer.unlock();
  }

  @Test
  void aLockAtMostForOverTheLongestTtlIsRenewedThroughARestart() throws Exception {
    try (var pod = new Pod()) {
      SimpleLock lock = lock(pod.client, name, ofDays(7));

      pod.killSidecar();
      pod.startSidecar();

      await(pod::hasAdoptedAHold);
      lock.unlock();
      assertThat(Pod.TWO.findsBusy(name)).isFalse();
    }
  }

  @Test
  void anExtensionKeepsTheTokenAndAShorterOneEndsTheLockSooner() throws Exception {
    SimpleLock lock = lock(Pod.ONE.client, name, ofHours(1));
    long token = fencingToken();

    SimpleLock extended = lock.extend(ofDays(7), ZERO).orElseThrow();
    assertThat(fencingToken()).isEqualTo(token);
    SimpleLock shortened = extended.extend(ofSeconds(1), ZERO).orElseThrow();

    await(() -> !Pod.TWO.findsBusy(name));
    shortened.unlock();
    assertThatIllegalStateException().isThrownBy(shortened::unlock);
  }

  @Test
  void aTaskThatCannotExtendALostLockFailsWithThatReason() {
    var executor = new DefaultLockingTaskExecutor(new SidelockLockProvider(Pod.ONE.client));
    Runnable task =
        () -> {
          Etcd.deleteHolder(name);
          LockExtender.extendActiveLock(ofHours(2), ZERO);
        };

    assertThatThrownBy(() -> executor.executeWithLock(task, times(name, ofHours(1))))
        .isInstanceOf(LockCanNotBeExtendedException.class);
  }

  @Test
  void theFakeSidecarShowsALockAnExtensionAndAnOutage() {
    try (var fake = new FakeSidecar()) {
      SimpleLock lock =
          lock(fake.client(), name, ofHours(1)).extend(ofHours(2), ZERO).orElseThrow();
      assertThat(new SidelockLockProvider(fake.client()).lock(times(name, ofHours(1)))).isEmpty();
      lock.unlock();
      assertThat(fake.isHeld(name)).isFalse();

      fake.unavailable(true);

      assertThatThrownBy(() -> lock(fake.client(), name, ofHours(1)))
          .isInstanceOf(LockException.class)
          .hasCauseInstanceOf(UnavailableException.class);
    }
  }

  @Test
  void keepAliveLockProviderCarriesATaskPastItsLockAtMostFor() throws Exception {
    var timer = Executors.newSingleThreadScheduledExecutor();
    // The public constructor refuses a time under 30 s.
    LockProvider provider =
        accessibleConstructor(
                KeepAliveLockProvider.class,
                ExtensibleLockProvider.class,
                ScheduledExecutorService.class,
                Duration.class)
            .newInstance(new SidelockLockProvider(Pod.ONE.client), timer, ZERO);
    SimpleLock lock = provider.lock(times(name, ofSeconds(6))).orElseThrow();

    var rival = new Options().waitAtMost(ofSeconds(10));
    assertThatThrownBy(() -> Pod.TWO.client.lock(name, rival)).isInstanceOf(BusyException.class);

    assertThat(Pod.TWO.client.check(name, fencingToken())).isTrue();
    lock.unlock();
    timer.shutdown();
  }

  @Test
  void anExtensionOutlastsAnOutageThatIsLongerThanThePatience() throws Exception {
    try (var pod = new Pod();
        var hasty = new Sidelock(pod.address, ofSeconds(2))) {
      SimpleLock lock = lock(hasty, name, ofHours(1));
      pod.killSidecar();

      var extension = inThread(() -> lock.extend(ofHours(2), ZERO));
      for (int i = 0; i < 2; i++) {
        assertThatThrownBy(() -> hasty.lock(name)).isInstanceOf(UnavailableException.class);
      }
      pod.startSidecar();

      extension.get().orElseThrow().unlock();
      assertThat(Pod.TWO.findsBusy(name)).isFalse();
    }
  }

  @Test
  void anExtensionInAnOutageEndsWithTheLock() {
    try (var fake = new FakeSidecar()) {
      SimpleLock lock = lock(fake.client(), name, ofSeconds(1));
      fake.unavailable(true);

      assertThat(lock.extend(ofHours(1), ZERO)).isEmpty();
    }
  }

  @Test
  void aTaskFreesItsNameThoughSpringClosesTheClientBeforeTheScheduler() throws Exception {
    var context = new GenericApplicationContext();
    var scheduler = new ThreadPoolTaskScheduler();
    scheduler.setWaitForTasksToCompleteOnShutdown(true);
    scheduler.setAwaitTerminationSeconds(120);
    var clientIsClosed = new Semaphore(0);
    // Beans are destroyed from the last to the first.
    context.registerBean(ThreadPoolTaskScheduler.class, () -> scheduler);
    context.registerBean(DisposableBean.class, () -> clientIsClosed::release);
    context.registerBean(Sidelock.class, () -> new Sidelock(Pod.ONE.address));
    context.refresh();
    var client = context.getBean(Sidelock.class);
    var executor = new DefaultLockingTaskExecutor(new SidelockLockProvider(client));
    var isRunning = new Semaphore(0);
    Runnable task =
        () -> {
          isRunning.release();
          clientIsClosed.acquireUninterruptibly();
          assertThatThrownBy(() -> client.leader(name)).hasMessage("the client is closed");
        };
    var job = scheduler.submit(() -> executor.executeWithLock(task, times(name, ofHours(1))));
    await(() -> isRunning.tryAcquire() || job.isDone());

    context.close();

    job.get();
    assertThat(Pod.TWO.findsBusy(name)).isFalse();
  }

  @Test
  void bothProvidersExcludeThePodsOfEitherAndKeepNoHalf() {
    var old = new SidelockLockProvider(Pod.TWO.client, "old:");
    var ours = new SidelockLockProvider(Pod.ONE.client);
    var both = new BothLockProviders(old, ours);
    var times = times(name, ofHours(1));

    for (LockProvider alone : List.of(old, ours)) {
      SimpleLock lock = alone.lock(times).orElseThrow();
      assertThat(both.lock(times)).isEmpty();
      lock.unlock();

      lock = both.lock(times).orElseThrow();
      assertThat(alone.lock(times)).isEmpty();
      lock.unlock();
    }
  }

  @Test
  void bothProvidersUnlockAfterAnExtensionThatGotHalfway() {
    var old = new SidelockLockProvider(Pod.TWO.client, "old:");
    var both = new BothLockProviders(old, new SidelockLockProvider(Pod.ONE.client));
    SimpleLock lock = both.lock(times(name, ofHours(1))).orElseThrow();
    lock = lock.extend(ofHours(2), ZERO).orElseThrow();
    Etcd.deleteHolder(name);

    assertThat(lock.extend(ofHours(3), ZERO)).isEmpty();
    lock.unlock();

    assertThat(Pod.ONE.findsBusy("old:" + name)).isFalse();
  }

  private static SimpleLock lock(Sidelock client, String name, Duration atMostFor) {
    return new SidelockLockProvider(client).lock(times(name, atMostFor)).orElseThrow();
  }

  private static LockConfiguration times(String name, Duration atMostFor) {
    return new LockConfiguration(Instant.now(), name, atMostFor, ZERO);
  }
}
