package io.sidelock;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Context;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What an application's threads and pools can do to the client. */
class AppTest {
  // A grant that is left behind outlasts the test.
  private static final Options LONG = new Options().ttl(Duration.ofHours(1));

  private DevSidecar sidecar;
  private Sidelock client;

  @BeforeEach
  void start() throws Exception {
    sidecar = new DevSidecar();
    client = new Sidelock(sidecar.address);
  }

  @AfterEach
  void stop() throws Exception {
    client.close();
    sidecar.close();
  }

  @Test
  void interruptsAtRandomMomentsLeaveNoLock() throws Exception {
    long seed = Long.getLong("seed", 1);
    System.out.println("seed " + seed);
    var random = new Random(seed);
    for (int round = 0; round < 150; round++) {
      String name = "job" + round;
      var cycles =
          new FutureTask<Void>(
              () -> {
                while (true) {
                  client.lock(name, LONG).close();
                }
              });
      var worker = new Thread(cycles);
      worker.start();
      LockSupport.parkNanos(random.nextInt(4_000_000));
      worker.interrupt();

      var end = assertThrows(ExecutionException.class, cycles::get);
      assertInstanceOf(InterruptedException.class, end.getCause());
    }
    DevSidecar.await(sidecar::isEmpty);
  }

  @Test
  void anInterruptedThreadUnlocksAndStaysInterrupted() throws Exception {
    Hold hold = client.lock("job", LONG);
    Thread.currentThread().interrupt();

    hold.close();

    assertTrue(Thread.interrupted());
    assertEquals(0, sidecar.tickets("job"));
  }

  @Test
  void aCallbackThatThrowsFreesItsGrantEvenIfTheClientIsClosedAtOnce() throws Exception {
    Hold first = client.lock("job");
    var mistake = new IllegalStateException();
    var options =
        LONG.onQueued(
            queued -> {
              first.close();
              // The grant is on its way now.
              throw mistake;
            });

    assertSame(mistake, assertThrows(RuntimeException.class, () -> client.lock("job", options)));
    client.close();

    sidecar.awaitTickets("job", 0);
  }

  @Test
  void aGrantThatTheAppNeverGotStartsNoMinHold() throws Exception {
    Hold first = client.lock("job");
    var options =
        LONG.minHold(Duration.ofHours(1))
            .onQueued(
                queued -> {
                  first.close();
                  throw new IllegalStateException();
                });

    assertThrows(IllegalStateException.class, () -> client.lock("job", options));
    client.close();

    sidecar.awaitTickets("job", 0);
  }

  @Test
  void aRecalledHoldKeepsItsNameUntilTheAppClosesIt() throws Exception {
    Hold hold = client.lock("job", LONG);

    sidecar.recall("job", hold.fencingToken());

    assertEquals("recalled", hold.lost().get().reason());
    assertEquals(1, sidecar.tickets("job"));
    assertEquals("recalled", assertThrows(LostException.class, hold::close).reason());
    sidecar.awaitTickets("job", 0);
  }

  @Test
  void aWaiterHearsWhoHoldsAndThatTheirLimitsDiffer() throws Exception {
    Hold first = client.lock("job", new Options().semaphore(3).owner("billing"));
    var heard = new ArrayList<Queued>();
    var options =
        LONG.semaphore(5)
            .onQueued(
                queued -> {
                  heard.add(queued);
                  first.close();
                });

    client.lock("job", options).close();

    assertEquals("billing", heard.get(0).holderOwner());
    assertEquals(3, heard.get(0).otherLimit().orElseThrow());
  }

  @Test
  void aHoldOutlivesTheGrpcRequestThatTookIt() throws Exception {
    var request = Context.current().withCancellation();
    Hold hold = request.call(() -> client.lock("job", LONG.releaseOnDisconnect()));

    request.cancel(null);

    assertTrue(request.call(() -> client.check("job", hold.fencingToken())));
    request.run(hold::close);
    assertFalse(client.check("job", hold.fencingToken()));
  }

  @Test
  void anExhaustedPoolAndBlockedCallbacksKeepNoLossFromTheApp() throws Exception {
    var gate = new Semaphore(0);
    var told = new CountDownLatch(30);
    try {
      for (int i = 0; i < 2 * ForkJoinPool.getCommonPoolParallelism(); i++) {
        ForkJoinPool.commonPool().execute(gate::acquireUninterruptibly);
      }
      for (int i = 0; i < 30; i++) {
        var lost = client.lock("job" + i, new Options().maxHold(Duration.ofSeconds(1))).lost();
        lost.thenRun(
            () -> {
              told.countDown();
              gate.acquireUninterruptibly();
            });
      }

      assertTrue(told.await(60, SECONDS));
      client.lock("other").close();
    } finally {
      gate.release(Integer.MAX_VALUE);
    }
  }

  @Test
  void aQueuedCallGivesUpOnAFrozenSidecarAfterItsPatience() throws Exception {
    client.lock("job", LONG);
    try (var hasty = new Sidelock(sidecar.address, Duration.ofSeconds(2))) {
      var isQueued = new AtomicBoolean();
      var waiter = inThread(() -> hasty.lock("job", LONG.onQueued(it -> isQueued.set(true))));
      DevSidecar.await(isQueued::get);

      sidecar.freeze();

      var end = assertThrows(ExecutionException.class, waiter::get);
      assertInstanceOf(UnavailableException.class, end.getCause());
    }
  }

  @Test
  void aClosedClientSaysSo() throws Exception {
    Hold hold = client.lock("job", LONG);
    var waiter = inThread(() -> client.lock("job"));
    sidecar.awaitTickets("job", 2);

    client.close();

    assertEquals("closed", assertThrows(LostException.class, hold::check).reason());
    assertEquals("closed", hold.lost().get().reason());
    var end = assertThrows(ExecutionException.class, waiter::get);
    assertEquals("the client is closed", end.getCause().getMessage());
    sidecar.awaitTickets("job", 1);
  }

  @Test
  void aHoldIsStillFreedAfterItsClientWasClosed() throws Exception {
    Hold hold = client.lock("job", LONG);
    client.close();

    assertEquals("closed", assertThrows(LostException.class, hold::close).reason());

    assertEquals(0, sidecar.tickets("job"));
    assertThrows(UnavailableException.class, () -> client.lock("job"));
  }

  @Test
  void aNullOrAnAbsurdArgumentHarmsNoOtherHold() throws Exception {
    Hold hold = client.lock("job", LONG.releaseOnDisconnect());
    Duration forever = ChronoUnit.FOREVER.getDuration();

    assertThrows(NullPointerException.class, () -> client.lock(null));
    assertThrows(NullPointerException.class, () -> client.campaign("boss", null));
    for (Options bad :
        List.of(
            LONG.ttl(forever),
            LONG.ttl(forever.negated()),
            LONG.semaphore(-1),
            LONG.note("n".repeat(1 << 20)))) {
      var refusal = assertThrows(SidelockException.class, () -> client.lock("other", bad));
      assertEquals(SidelockException.class, refusal.getClass());
    }
    assertThrows(BusyException.class, () -> client.lock("job", LONG.waitAtMost(forever.negated())));
    client.lock("other", LONG.waitAtMost(forever)).close();

    hold.close();
  }

  @Test
  void aPlaceKeepsItsTurnBetweenWaitsAndFreesAGrantThatNobodyTook() throws Exception {
    Hold first = client.lock("job", LONG);
    Place second = client.enqueue("job", LONG.waitAtMost(Duration.ZERO));
    assertTrue(second.await(Duration.ZERO).isEmpty());
    Place third = client.enqueue("job", LONG.minHold(Duration.ofHours(1)));
    assertTrue(third.await(Duration.ofMillis(10)).isEmpty());

    first.close();
    Hold hold = second.await(Duration.ofHours(1)).orElseThrow();
    second.close();
    hold.close();
    third.close();

    sidecar.awaitTickets("job", 0);
    assertThrows(IllegalStateException.class, () -> third.await(Duration.ZERO));
  }

  @Test
  void anObserverIsUnsureOfAFrozenSidecar() throws Exception {
    var states = new LinkedBlockingQueue<Observation.State>();
    var observer =
        inThread(
            () -> {
              client.observe("boss", seen -> states.add(seen.state()));
              return null;
            });
    assertEquals(Observation.State.VACANT, states.take());

    sidecar.freeze();

    assertEquals(Observation.State.UNSURE, states.take());
    client.close();
    observer.get();
  }

  /** HOLDS=10000 is the full size. */
  @Test
  void threadsDoNotGrowWithHolds() throws Exception {
    int count = Integer.parseInt(System.getenv().getOrDefault("HOLDS", "300"));
    var ttl = Duration.ofSeconds(count > 1000 ? 20 : 3);
    var threads = ManagementFactory.getThreadMXBean();
    int before = threads.getThreadCount();
    threads.resetPeakThreadCount();

    var holds = new ArrayList<Hold>();
    for (int i = 0; i < count; i++) {
      holds.add(client.lock("job" + i, new Options().ttl(ttl)));
      holds.get(i).lost();
    }
    // Only renewals carry a hold through this.
    assertThrows(BusyException.class, () -> client.lock("job0", LONG.waitAtMost(ttl)));
    holds.forEach(Hold::close);

    int extra = threads.getPeakThreadCount() - before;
    System.out.println(count + " holds took " + extra + " more threads");
    assertTrue(extra <= 20);
    assertTrue(sidecar.isEmpty());
  }

  private static <T> FutureTask<T> inThread(Callable<T> work) {
    var task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }
}
