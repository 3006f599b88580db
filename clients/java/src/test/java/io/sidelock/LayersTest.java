package io.sidelock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import io.sidelock.testing.FakeSidecar;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** What partitions and once do beyond the conformance suite: interrupts and exceptions. */
class LayersTest {
  private static final Duration HOUR = Duration.ofHours(1);

  @AutoClose private final FakeSidecar fake = new FakeSidecar();
  private final Sidelock client = fake.client();
  private final Thread caller = Thread.currentThread();
  private final List<Throwable> errors = new CopyOnWriteArrayList<>();
  private final WorkerOptions options = new WorkerOptions().onError(errors::add);

  @Test
  void aSecondInterruptDoesNotTakeAPartitionFromItsWork() {
    var wasHeld = new AtomicBoolean();
    Partition.Work work =
        partition -> {
          caller.interrupt();
          var stop = assertThrows(InterruptedException.class, () -> Thread.sleep(60_000));
          caller.interrupt();
          Thread.sleep(200);
          wasHeld.set(partition.isStopped() && fake.isHeld("g/partitions/0"));
          throw new IllegalStateException(stop);
        };

    assertThrows(InterruptedException.class, () -> client.partitions("g", 1, work, options));

    assertTrue(Thread.interrupted() && wasHeld.get());
    assertFalse(fake.isHeld("g/partitions/0"));
    assertEquals(List.of(), errors);
  }

  @Test
  void closingTheClientEndsAWorkerWithoutAnError() throws InterruptedException {
    Partition.Work work =
        partition -> {
          client.close();
          Thread.sleep(Long.MAX_VALUE);
        };

    client.partitions("g", 1, work, options);

    assertEquals(List.of(), errors);
    assertThrows(UnavailableException.class, () -> client.partitions("g", 1, work));
  }

  @Test
  void anErrorOrAnInterruptOfTheWorksOwnIsFollowedByThePause() {
    var starts = new CopyOnWriteArrayList<Long>();
    var failure = new StackOverflowError();
    Partition.Work work =
        partition -> {
          starts.add(System.nanoTime());
          if (starts.size() == 1) {
            throw failure;
          }
          (starts.size() == 2 ? Thread.currentThread() : caller).interrupt();
        };

    assertThrows(InterruptedException.class, () -> client.partitions("g", 1, work, options));

    assertEquals(List.of(failure), errors);
    assertTrue(starts.get(2) - starts.get(0) > Duration.ofMillis(1900).toNanos());
  }

  @Test
  void eachStartOfTheWorkHasASignalOfItsOwn() {
    var starts = new CopyOnWriteArrayList<Partition>();
    var seen = new CopyOnWriteArrayList<Boolean>();
    Partition.Work work =
        partition -> {
          starts.add(partition);
          if (starts.size() == 2) {
            starts.forEach(start -> seen.add(start.isStopped()));
            caller.interrupt();
          }
        };

    assertThrows(InterruptedException.class, () -> client.partitions("g", 1, work, options));

    assertEquals(List.of(true, false), seen);
  }

  @Test
  void aCheckedExceptionComesOutAsItIsAndNullIsAnEmptyResult() throws InterruptedException {
    var failure = new IOException();
    Job<IOException> failing =
        hold -> {
          throw failure;
        };

    assertSame(failure, assertThrows(IOException.class, () -> client.once("job", HOUR, failing)));
    assertEquals(new Outcome(true, ByteString.EMPTY), client.once("job", HOUR, hold -> null));
  }

  @Test
  void onceTakesNoOptionThatWouldLetWorkRunTwice() {
    var plain = new Options();
    for (var bad : List.of(plain.shared(), plain.reentryKey("k"), plain.releaseOnDisconnect())) {
      assertThrows(IllegalArgumentException.class, () -> client.once("job", HOUR, it -> null, bad));
    }
  }
}
