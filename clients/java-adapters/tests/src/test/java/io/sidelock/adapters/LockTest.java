package io.sidelock.adapters;

import static io.sidelock.adapters.Threads.await;
import static io.sidelock.adapters.Threads.inThread;
import static java.util.concurrent.TimeUnit.DAYS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.sidelock.LostException;
import io.sidelock.UnavailableException;
import io.sidelock.concurrent.FencedLock;
import io.sidelock.concurrent.Locks;
import io.sidelock.testing.FakeSidecar;
import java.util.ArrayList;
import java.util.UUID;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.Lock;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class LockTest {
  private final String name = UUID.randomUUID().toString();
  private final Locks one = new Locks(Pod.ONE.client);
  private final Locks two = new Locks(Pod.TWO.client);
  private final FencedLock lock = one.named(name);

  private int counter;

  @Test
  void threadsOfTwoPodsLoseNoUpdateAndSeeRisingTokens() throws Exception {
    var tokens = new ArrayList<Long>();
    FencedLock remote = two.named(name);

    var workers =
        Stream.of(lock, lock, remote, remote).map(each -> inThread(() -> count(each, tokens)));

    for (var worker : workers.toList()) {
      worker.get();
    }
    assertThat(counter).isEqualTo(40);
    assertThat(tokens).hasSize(40).isSorted().doesNotHaveDuplicates();
  }

  @Test
  void aThreadReentersThroughAnyLockOfTheNameAndTheLastUnlockFreesIt() {
    lock.lock();
    long token = lock.fencingToken();

    assertThat(one.named(name).tryLock()).isTrue();
    lock.unlock();

    assertThat(lock.fencingToken()).isEqualTo(token);
    assertThat(Pod.TWO.findsBusy(name)).isTrue();
    lock.unlock();
    assertThat(Pod.TWO.findsBusy(name)).isFalse();
    assertThatThrownBy(lock::unlock).isInstanceOf(IllegalMonitorStateException.class);
  }

  @Test
  void anotherThreadCanNeitherEnterNorUnlockNorBorrowTheToken() throws Exception {
    lock.lock();

    inThread(
            () -> {
              assertThat(lock.tryLock()).isFalse();
              assertThat(lock.tryLock(-1, DAYS)).isFalse();
              assertThat(lock.tryLock(50, MILLISECONDS)).isFalse();
              assertThatThrownBy(lock::unlock).isInstanceOf(IllegalMonitorStateException.class);
              return assertThatThrownBy(lock::fencingToken)
                  .isInstanceOf(IllegalMonitorStateException.class);
            })
        .get();

    lock.unlock();
  }

  @Test
  void afterALossReentryThrowsUntilTheThreadHasUnlocked() throws Exception {
    assertThat(lock.tryLock(Long.MAX_VALUE, DAYS)).isTrue();
    long token = lock.fencingToken();

    Etcd.deleteHolder(name);
    lock.hold().lost().get();

    assertThatThrownBy(lock::tryLock).isInstanceOf(LostException.class);
    assertThatThrownBy(lock::lock).isInstanceOf(LostException.class);
    assertThatThrownBy(lock::unlock).isInstanceOf(LostException.class);
    lock.lock();
    assertThat(lock.fencingToken()).isGreaterThan(token);
    lock.unlock();
  }

  @Test
  void aLostLockIsNotHeldAndAThreadThatWasToldSoNeedNotUnlock() throws Exception {
    lock.lock();
    long token = lock.fencingToken();
    assertThat(lock.isHeldByCurrentThread()).isTrue();

    Etcd.deleteHolder(name);
    lock.hold().lost().get();

    assertThat(lock.isHeldByCurrentThread()).isFalse();
    lock.lock();
    assertThat(lock.fencingToken()).isGreaterThan(token);
    lock.unlock();
    assertThat(Pod.TWO.findsBusy(name)).isFalse();
  }

  @Test
  void anInterruptEndsOnlyAnInterruptibleWait() throws Exception {
    lock.lock();
    var quitter = new FutureTask<>(() -> lock.tryLock(1, DAYS));
    var stayer =
        new FutureTask<>(
            () -> {
              lock.lock();
              lock.unlock();
              return Thread.interrupted();
            });
    var threads = Stream.of(quitter, stayer).map(Thread::new).toList();
    threads.forEach(Thread::start);
    await(() -> Etcd.tickets(name) == 3);

    threads.forEach(Thread::interrupt);

    assertThatThrownBy(quitter::get).hasCauseInstanceOf(InterruptedException.class);
    assertThat(stayer).isNotDone();
    lock.unlock();
    assertThat(stayer.get()).isTrue();
    await(() -> Etcd.tickets(name) == 0);
  }

  @Test
  void anInterruptedThreadCanTryAndUnlockButNotReenterInterruptibly() {
    Thread.currentThread().interrupt();

    assertThat(lock.tryLock()).isTrue();

    assertThatThrownBy(lock::lockInterruptibly).isInstanceOf(InterruptedException.class);
    lock.unlock();
    assertThat(lock.isHeldByCurrentThread()).isFalse();
  }

  @Test
  void aThreadThatStopsPollingLeavesTheQueueAndNeverWaitsForItself() throws Exception {
    FencedLock poller = two.named(name);
    lock.lock();
    for (int i = 0; i < 3; i++) {
      assertThat(poller.tryLock(10, MILLISECONDS)).isFalse();
    }
    await(() -> Etcd.tickets(name) == 1);

    for (int i = 0; i < 3; i++) {
      assertThat(poller.tryLock(10, MILLISECONDS)).isFalse();
    }
    lock.unlock();

    poller.lock();
    poller.unlock();
    await(() -> Etcd.tickets(name) == 0);
  }

  @Test
  void theLockOfAThreadThatHasEndedIsFreed() throws Exception {
    assertThat(inThread(() -> lock.tryLock()).get()).isTrue();

    assertThat(two.named(name).tryLock(1, DAYS)).isTrue();

    two.named(name).unlock();
  }

  @Test
  void anOutageIsNotTakenForABusyLock() {
    try (var fake = new FakeSidecar()) {
      Lock unreachable = new Locks(fake.client()).named(name);

      fake.unavailable(true);

      assertThatThrownBy(unreachable::tryLock).isInstanceOf(UnavailableException.class);
    }
  }

  @Test
  void readersShareAndAWriterWaitsForThemAll() throws Exception {
    FencedLock here = one.readWrite(name).readLock();
    FencedLock there = two.readWrite(name).readLock();
    here.lock();
    assertThat(there.tryLock()).isTrue();
    var writer = inThread(() -> count(one.readWrite(name).writeLock(), new ArrayList<>()));
    await(() -> Etcd.tickets(name) == 3);

    // A new reader would have to wait behind the writer, which waits for this one.
    assertThat(here.tryLock()).isTrue();
    here.unlock();
    here.unlock();

    assertThat(counter).isZero();
    there.unlock();
    writer.get();
  }

  @Test
  void aWriterMayGoOnAsAReaderButAReaderMayNotWrite() {
    FencedLock read = one.readWrite(name).readLock();
    lock.lock();
    assertThatThrownBy(read::unlock).isInstanceOf(IllegalMonitorStateException.class);
    read.lock();
    lock.unlock();
    assertThat(two.named(name).tryLock()).isFalse();
    read.unlock();

    read.lock();

    assertThat(lock.tryLock()).isFalse();
    assertThatIllegalStateException().isThrownBy(lock::lock);
    read.unlock();
    assertThat(Pod.TWO.findsBusy(name)).isFalse();
  }

  private Void count(FencedLock guard, ArrayList<Long> tokens) throws InterruptedException {
    for (int round = 0; round < 10; round++) {
      guard.lock();
      try {
        int seen = counter;
        Thread.sleep(2);
        counter = seen + 1;
        tokens.add(guard.fencingToken());
      } finally {
        guard.unlock();
      }
    }
    return null;
  }
}
