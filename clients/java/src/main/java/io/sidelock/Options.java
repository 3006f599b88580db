package io.sidelock;

import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Mode;
import java.time.Duration;
import java.util.List;

/**
 * What to ask for. Immutable: each method returns a changed copy. A campaign takes only {@link
 * #ttl}, {@link #waitAtMost} and {@link #releaseOnDisconnect}.
 */
public final class Options {
  final LockRequest request;

  /** An exclusive lock with a ttl of 10 s, and no limit on the wait. */
  public Options() {
    this(LockRequest.newBuilder());
  }

  private Options(LockRequest.Builder request) {
    this.request = request.build();
  }

  /** How long the hold outlives its last renewal: 100 ms to 24 h. */
  public Options ttl(Duration ttl) {
    return new Options(request.toBuilder().setTtl(toProto(ttl)));
  }

  /** Throws {@link BusyException} after this long. Zero tries once. */
  public Options waitAtMost(Duration wait) {
    return new Options(request.toBuilder().setWait(toProto(wait)));
  }

  /** Frees the lock the moment the connection breaks, even if the work goes on. */
  public Options releaseOnDisconnect() {
    return new Options(request.toBuilder().setReleaseOnDisconnect(true));
  }

  /** Shown to whoever inspects or waits for the lock. */
  public Options note(String note) {
    return new Options(request.toBuilder().setNote(note));
  }

  /** Holds the name together with other shared holders. */
  public Options shared() {
    return new Options(request.toBuilder().setMode(Mode.MODE_SHARED));
  }

  /** Takes one of {@code limit} permits. */
  public Options semaphore(int limit) {
    return new Options(request.toBuilder().setMode(Mode.MODE_SEMAPHORE).setLimit(limit));
  }

  /** Takes up to 15 more names with the first: all or none. */
  public Options extraNames(String... names) {
    return new Options(request.toBuilder().addAllExtraNames(List.of(names)));
  }

  /** Re-enters a live hold of this sidecar that has the same key, names, mode and ttl. */
  public Options reentryKey(String key) {
    return new Options(request.toBuilder().setReentryKey(key));
  }

  /** Ends the hold this long after the grant. */
  public Options maxHold(Duration limit) {
    return new Options(request.toBuilder().setMaxHold(toProto(limit)));
  }

  /** Keeps the name taken this long after the grant, even past {@link Hold#close}. */
  public Options minHold(Duration least) {
    return new Options(request.toBuilder().setMinHold(toProto(least)));
  }

  /** Keeps the name taken this long after a hold ends without {@link Hold#close}. */
  public Options lockDelay(Duration delay) {
    return new Options(request.toBuilder().setLockDelay(toProto(delay)));
  }

  /** Makes {@link Hold#guard} available. */
  public Options guard() {
    return new Options(request.toBuilder().setGuard(true));
  }

  static com.google.protobuf.Duration toProto(Duration duration) {
    return com.google.protobuf.Duration.newBuilder()
        .setSeconds(duration.getSeconds())
        .setNanos(duration.getNano())
        .build();
  }

  static Duration fromProto(com.google.protobuf.Duration duration) {
    return Duration.ofSeconds(duration.getSeconds(), duration.getNanos());
  }
}
