package io.sidelock;

import java.time.Duration;
import java.util.Objects;
import java.util.function.Consumer;

/** The options of {@link Sidelock#partitions}. Immutable: each method returns a changed copy. */
public final class WorkerOptions {
  // For the membership and for each partition.
  final Options lock;
  final Consumer<Queued> onQueued;
  // Null to log.
  final Consumer<Throwable> onError;

  /** A ttl of 10 s, and errors go to the log. */
  public WorkerOptions() {
    this(new Options(), queued -> {}, null);
  }

  private WorkerOptions(Options lock, Consumer<Queued> onQueued, Consumer<Throwable> onError) {
    this.lock = lock;
    this.onQueued = onQueued;
    this.onError = onError;
  }

  /** As {@link Options#ttl}, for the worker's place in the group and for each partition. */
  public WorkerOptions ttl(Duration ttl) {
    return new WorkerOptions(lock.ttl(ttl), onQueued, onError);
  }

  /**
   * Called on the caller's thread if a join has to wait: the group has a worker for each partition,
   * or has workers with another count.
   */
  public WorkerOptions onQueued(Consumer<Queued> callback) {
    return new WorkerOptions(lock, Objects.requireNonNull(callback), onError);
  }

  /**
   * Called with each loss or failure, on the thread that met it. The worker tries again by itself.
   */
  public WorkerOptions onError(Consumer<Throwable> callback) {
    return new WorkerOptions(lock, onQueued, Objects.requireNonNull(callback));
  }
}
