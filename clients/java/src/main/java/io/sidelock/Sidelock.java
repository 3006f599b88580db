package io.sidelock;

import com.google.protobuf.ByteString;
import io.sidelock.v1.CheckTokenRequest;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.InspectServiceGrpc;
import io.sidelock.v1.LeaderRequest;
import io.sidelock.v1.LeaderResponse;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * Fair, fenced locks and leader election through one sidecar, which need not be running yet. It is
 * thread-safe; make one per process. Interrupt a thread to cancel its call.
 */
public final class Sidelock implements AutoCloseable {
  private static final Duration DEFAULT_PATIENCE = Duration.ofSeconds(30);

  private final Sidecar sidecar;
  private final Session session;

  /** Talks to the sidecar at $SIDELOCK_ADDR, or else at localhost:7420. */
  public Sidelock() {
    this(DEFAULT_PATIENCE);
  }

  /** As {@link #Sidelock()}, with a patience as in {@link #Sidelock(String, Duration)}. */
  public Sidelock(Duration patience) {
    this(
        Optional.ofNullable(System.getenv("SIDELOCK_ADDR"))
            .filter(address -> !address.isEmpty())
            .orElse("localhost:7420"),
        patience);
  }

  /** Talks to the sidecar at "host:port" or "unix:PATH". */
  public Sidelock(String address) {
    this(address, DEFAULT_PATIENCE);
  }

  /**
   * Talks to the sidecar at "host:port" or "unix:PATH".
   *
   * @param patience how long a call goes on through an outage; by default 30 s
   */
  public Sidelock(String address, Duration patience) {
    sidecar = new Sidecar(address, patience);
    session = new Session(sidecar);
  }

  /** Waits for an exclusive lock, for as long as it takes. */
  public Hold lock(String name) throws InterruptedException {
    return lock(name, new Options());
  }

  /** Waits for the lock, and keeps it renewed until the hold is closed. */
  public Hold lock(String name, Options options) throws InterruptedException {
    return new Hold(acquire(name, null, options));
  }

  /**
   * Joins the lock's queue and returns at once, for a caller that can wait only a moment at a time.
   * Any {@link Options#waitAtMost} is ignored.
   */
  public Place enqueue(String name, Options options) {
    var waiting = new Waiting(session, name, null, options.withoutWait());
    session.locked(() -> session.start(waiting));
    return new Place(waiting);
  }

  /** Waits to lead the election, for as long as it takes. Observers see {@code value}. */
  public Leadership campaign(String name, byte[] value) throws InterruptedException {
    return campaign(name, value, new Options());
  }

  /** Waits to lead the election, as {@link #lock} waits for a lock. */
  public Leadership campaign(String name, byte[] value, Options options)
      throws InterruptedException {
    var others = options.request.toBuilder().clearTtl().clearWait().clearReleaseOnDisconnect();
    if (!others.getAllFields().isEmpty()) {
      throw new IllegalArgumentException(
          "a campaign takes only ttl, waitAtMost, releaseOnDisconnect, onQueued and owner");
    }
    return new Leadership(acquire(name, ByteString.copyFrom(value), options));
  }

  /** As {@link #partitions(String, int, Partition.Work, WorkerOptions)}, with the defaults. */
  public void partitions(String name, int count, Partition.Work work) throws InterruptedException {
    partitions(name, count, work, new WorkerOptions());
  }

  /**
   * Shares {@code count} partitions with the other workers of the group {@code name}. It runs
   * {@code work} on a thread for each that this worker owns, and again a second after that ends. To
   * move a partition, it interrupts the work and waits for it to return.
   *
   * <p>This blocks until it is interrupted or the client is closed, and then until all work has
   * returned. It fails only if it cannot join at first.
   */
  public void partitions(String name, int count, Partition.Work work, WorkerOptions options)
      throws InterruptedException {
    new Worker(this, sidecar, Objects.requireNonNull(work), options).run(name, count);
  }

  /** As {@link #once(String, Duration, Job, Options)}, with no limit on the wait. */
  public <E extends Exception> Outcome once(String name, Duration keep, Job<E> work)
      throws E, InterruptedException {
    return once(name, keep, work, new Options());
  }

  /**
   * Runs {@code work} under the lock, unless it has succeeded anywhere within the last {@code
   * keep}. Every caller gets its result. If it throws, returns on an interrupted thread, loses the
   * lock or crashes before it is recorded, the next caller runs it.
   *
   * @param options only ttl, waitAtMost, note, maxHold, guard, onQueued and owner
   */
  public <E extends Exception> Outcome once(
      String name, Duration keep, Job<E> work, Options options) throws E, InterruptedException {
    return new Once(this, sidecar, name, keep).run(Objects.requireNonNull(work), options);
  }

  /** The leader of the election, if there is one. */
  public Optional<Leader> leader(String name) throws InterruptedException {
    var request = LeaderRequest.newBuilder().setName(name).build();
    LeaderResponse reply = sidecar.call(ElectionServiceGrpc.getLeaderMethod(), () -> request);
    return reply.hasLeader() ? Optional.of(Leader.of(reply.getLeader())) : Optional.empty();
  }

  /** Whether that token holds the lock now. The hold can end right after the answer. */
  public boolean check(String name, long fencingToken) throws InterruptedException {
    var request =
        CheckTokenRequest.newBuilder().setName(name).setFencingToken(fencingToken).build();
    return sidecar.call(InspectServiceGrpc.getCheckTokenMethod(), () -> request).getHeld();
  }

  /**
   * Passes the state of the election to {@code listener} at once, then on every change. It blocks,
   * and calls the listener on this thread, until that is interrupted or the client is closed.
   */
  public void observe(String name, Consumer<Observation> listener) throws InterruptedException {
    new Observer(session, Objects.requireNonNull(listener)).observe(name);
  }

  /**
   * Ends all calls, and gives them up to a second to leave their queues. Holds that are still live
   * are lost, and stay taken until they run out or you close them.
   */
  @Override
  public void close() {
    session.locked(session::close);
  }

  private Held acquire(String name, ByteString value, Options options) throws InterruptedException {
    var waiting = new Waiting(session, name, value, options);
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    session.locked(() -> session.start(waiting));
    return waiting.await(Time.NEVER);
  }
}
