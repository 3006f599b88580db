package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.sidelock.Exchange.Reply;
import io.sidelock.v1.PartitionServiceGrpc;
import io.sidelock.v1.WatchShareRequest;
import io.sidelock.v1.WatchShareResponse;
import java.lang.System.Logger.Level;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BooleanSupplier;

/**
 * A worker of a group, as docs/clients/session.md describes it. The caller's thread keeps the
 * membership, and each partition has a thread of its own.
 */
final class Worker {
  /** Before work, a lock or a join that has ended is tried again. */
  private static final long PAUSE = Time.SECOND;

  private final Sidelock client;
  private final Sidecar sidecar;
  private final Partition.Work work;
  private final WorkerOptions options;

  // Only the caller's thread uses these two.
  private final Map<Integer, Tenant> share = new HashMap<>();
  private boolean hasJoined;
  // Also those that are still stopping.
  private final Set<Tenant> running = ConcurrentHashMap.newKeySet();
  // The numbers whose work has not returned.
  private final Set<Integer> working = ConcurrentHashMap.newKeySet();

  Worker(Sidelock client, Sidecar sidecar, Partition.Work work, WorkerOptions options) {
    this.client = client;
    this.sidecar = sidecar;
    this.work = work;
    this.options = options;
  }

  void run(String name, int count) throws InterruptedException {
    // Zero would ask for a plain lock. The sidecar knows the upper limit.
    if (count < 1) {
      throw new IllegalArgumentException("a group cannot have " + count + " partitions");
    }
    sidecar.requireOpen();
    Options join = options.lock.partitions(count).onQueued(this::onQueued);
    try {
      while (!sidecar.isClosed()) {
        try (Hold membership = client.lock(name, join)) {
          hasJoined = true;
          serve(membership);
        } catch (SidelockException error) {
          if (sidecar.isClosed()) {
            return;
          } else if (!hasJoined) {
            throw error;
          }
          report(name, error);
          NANOSECONDS.sleep(PAUSE);
        }
      }
    } finally {
      awaitAllWork();
    }
  }

  /** A spare has joined too, and must outlast an outage as the others do. */
  private void onQueued(Queued queued) {
    hasJoined = true;
    callBack(() -> options.onQueued.accept(queued));
  }

  /** Ends only by an exception. It waits for no work, so a slow partition holds up no other. */
  private void serve(Hold membership) throws InterruptedException {
    var request = WatchShareRequest.newBuilder().setHandle(membership.held.grant.getHandle());
    try {
      while (true) {
        var stream = sidecar.start(PartitionServiceGrpc.getWatchShareMethod(), request.build());
        try {
          follow(stream, membership);
        } finally {
          stream.cancel();
        }
        sidecar.reconnect();
        NANOSECONDS.sleep(Sidecar.RETRY_PAUSE);
      }
    } finally {
      share.values().forEach(Tenant::dismiss);
      share.clear();
    }
  }

  /** Returns at an outage. */
  private void follow(Exchange<WatchShareResponse> stream, Hold membership)
      throws InterruptedException {
    while (true) {
      Reply<WatchShareResponse> reply = stream.next(Stopwatch.PERIOD);
      membership.check();
      if (reply == null) {
        continue;
      } else if (reply.message() != null) {
        adopt(reply.message(), membership);
      } else if (reply.error() instanceof UnavailableException) {
        return;
      } else {
        throw reply.error();
      }
    }
  }

  private void adopt(WatchShareResponse next, Hold membership) {
    var dropped = new HashSet<>(share.keySet());
    next.getPartitionsList().forEach(dropped::remove);
    dropped.forEach(number -> share.remove(number).dismiss());
    for (int number : next.getPartitionsList()) {
      if (!share.containsKey(number)) {
        var tenant = new Tenant(number, next, membership);
        share.put(number, tenant);
        running.add(tenant);
        tenant.start();
      }
    }
  }

  /** An interrupt is kept for later. */
  private void awaitAllWork() {
    boolean wasInterrupted = false;
    for (Tenant tenant : running) {
      while (tenant.isAlive()) {
        try {
          tenant.join();
        } catch (InterruptedException interrupt) {
          wasInterrupted = true;
        }
      }
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private void report(String name, Throwable error) {
    if (sidecar.isClosed() && error instanceof SidelockException) {
      return;
    }
    if (options.onError == null) {
      warn("a worker met an error with \"" + name + "\"", error);
    } else {
      callBack(() -> options.onError.accept(error));
    }
  }

  /** Only the app ends a worker, and a callback that fails has not asked for that. */
  private static void callBack(Runnable callback) {
    try {
      callback.run();
    } catch (RuntimeException | Error error) {
      warn("a callback failed", error);
    }
  }

  private static void warn(String message, Throwable error) {
    System.getLogger("io.sidelock").log(Level.WARNING, message, error);
  }

  /** Keeps one partition. Whoever interrupts it first sets a flag, so interrupts may be dropped. */
  private final class Tenant extends Thread {
    private final int number;
    private final String name;
    private final Options lock;
    private final Hold membership;

    private volatile boolean isDismissed;
    // Null without a hold.
    private volatile Tenure tenure;

    Tenant(int number, WatchShareResponse share, Hold membership) {
      super("sidelock-partition-" + number);
      this.number = number;
      this.name = share.getNamePrefix() + number;
      this.lock = options.lock.note(share.getNote());
      this.membership = membership;
      // It is the caller who waits for it.
      setDaemon(true);
    }

    void dismiss() {
      isDismissed = true;
      Tenure current = tenure;
      if (current == null) {
        interrupt();
      } else {
        current.stop();
      }
    }

    @Override
    public void run() {
      while (!isDismissed) {
        try (Hold hold = client.lock(name, lock)) {
          workUnder(hold);
        } catch (InterruptedException dismissal) {
          // The loop's condition tells.
        } catch (SidelockException error) {
          report(name, error);
        }
        pauseUnless(() -> isDismissed);
      }
      running.remove(this);
    }

    private void workUnder(Hold hold) {
      var current = new Tenure(hold, membership);
      tenure = current;
      hold.lost().thenRun(current::stop);
      while (!isDismissed && !current.isStopped()) {
        try {
          attempt(current);
        } catch (Throwable error) {
          // It would close the channel of a log.
          Thread.interrupted();
          if (!(current.isStopped() && isInterrupt(error))) {
            report(name, error);
          }
        }
        pauseUnless(current::isStopped);
      }
      // Uses up its one interrupt.
      current.stop();
      Thread.interrupted();
      tenure = null;
    }

    private void attempt(Tenure current) throws Exception {
      // No lock keeps out our own earlier work, if that has lost its hold and is slow to stop.
      if (!working.add(number)) {
        throw new IllegalStateException("the partition's earlier work has not stopped yet");
      }
      var partition = new Partition(number, current);
      try {
        work.run(partition);
      } finally {
        partition.end();
        working.remove(number);
      }
    }

    private static boolean isInterrupt(Throwable error) {
      return error instanceof InterruptedException
          || error.getCause() instanceof InterruptedException;
    }

    private static void pauseUnless(BooleanSupplier isOver) {
      // Work that has interrupted itself must not skip the pause.
      Thread.interrupted();
      try {
        NANOSECONDS.sleep(isOver.getAsBoolean() ? 0 : PAUSE);
      } catch (InterruptedException stop) {
        // The caller looks at its flag.
      }
    }
  }
}
