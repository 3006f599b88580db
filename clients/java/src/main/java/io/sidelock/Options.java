package io.sidelock;

import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Mode;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * What to ask for. Immutable: each method returns a changed copy. A campaign takes only {@link
 * #ttl}, {@link #waitAtMost}, {@link #releaseOnDisconnect}, {@link #onQueued} and {@link #owner}.
 */
public final class Options {
  final LockRequest request;
  // Null for the calling thread.
  final String owner;
  final Consumer<Queued> onQueued;

  /** An exclusive lock with a ttl of 10 s, and no limit on the wait. */
  public Options() {
    this(LockRequest.getDefaultInstance(), null, queued -> {});
  }

  private Options(LockRequest request, String owner, Consumer<Queued> onQueued) {
    this.request = request;
    this.owner = owner;
    this.onQueued = onQueued;
  }

  /** How long the hold outlives its last renewal: 100 ms to 24 h. */
  public Options ttl(Duration ttl) {
    return with(request.toBuilder().setTtl(Time.toProto(ttl)));
  }

  /** Throws {@link BusyException} after this long. Zero tries once. */
  public Options waitAtMost(Duration wait) {
    return with(request.toBuilder().setWait(Time.toProto(wait)));
  }

  /** Frees the lock the moment the connection breaks, even if the work goes on. */
  public Options releaseOnDisconnect() {
    return with(request.toBuilder().setReleaseOnDisconnect(true));
  }

  /** Shown to whoever inspects or waits for the lock. */
  public Options note(String note) {
    return with(request.toBuilder().setNote(note));
  }

  /** Holds the name together with other shared holders. */
  public Options shared() {
    return with(request.toBuilder().setMode(Mode.MODE_SHARED));
  }

  /** Takes one of {@code limit} permits. */
  public Options semaphore(int limit) {
    return with(request.toBuilder().setMode(Mode.MODE_SEMAPHORE).setLimit(limit));
  }

  /** Takes up to 15 more names with the first: all or none. */
  public Options extraNames(String... names) {
    return with(request.toBuilder().addAllExtraNames(List.of(names)));
  }

  /** Re-enters a live hold of this sidecar that has the same key, names, mode and ttl. */
  public Options reentryKey(String key) {
    return with(request.toBuilder().setReentryKey(key));
  }

  /** Ends the hold this long after the grant. */
  public Options maxHold(Duration limit) {
    return with(request.toBuilder().setMaxHold(Time.toProto(limit)));
  }

  /** Keeps the name taken this long after the grant, even past {@link Hold#close}. */
  public Options minHold(Duration least) {
    return with(request.toBuilder().setMinHold(Time.toProto(least)));
  }

  /** Keeps the name taken this long after a hold ends without {@link Hold#close}. */
  public Options lockDelay(Duration delay) {
    return with(request.toBuilder().setLockDelay(Time.toProto(delay)));
  }

  /** Makes {@link Hold#guard} available. */
  public Options guard() {
    return with(request.toBuilder().setGuard(true));
  }

  /**
   * Trades order between pods for speed: the sidecar passes the lock among its own unfair calls for
   * about 50 ms, with no trip to etcd.
   */
  public Options unfair() {
    return with(request.toBuilder().setUnfair(true));
  }

  /**
   * Called at most once, on the caller's thread, if the call has to wait. If it throws, the call
   * leaves the queue and throws the same.
   */
  public Options onQueued(Consumer<Queued> callback) {
    return new Options(request, owner, Objects.requireNonNull(callback));
  }

  /** Public text that names who is asking. By default the process and the calling thread. */
  public Options owner(String owner) {
    return new Options(request, Owner.cut(owner), onQueued);
  }

  Options partitions(int count) {
    return with(request.toBuilder().setPartitions(count));
  }

  Options withoutWait() {
    return with(request.toBuilder().clearWait());
  }

  private Options with(LockRequest.Builder changed) {
    return new Options(changed.build(), owner, onQueued);
  }
}
