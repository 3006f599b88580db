package io.sidelock;

import io.sidelock.v1.ExtendRequest;
import io.sidelock.v1.Grant;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** A lock that is held, and renewed in the background until it is closed. */
public sealed class Hold implements AutoCloseable permits Leadership {
  /** What to compare in your own etcd transaction: each key must still have this revision. */
  public record Guard(List<String> keys, long createRevision) {}

  final Held held;
  private final Grant grant;

  Hold(Held held) {
    this.held = held;
    this.grant = held.grant;
  }

  /** Higher than the token of every earlier hold of the name. */
  public long fencingToken() {
    return grant.getFencingToken();
  }

  /** Present if the lock was taken with {@link Options#guard}. */
  public Optional<Guard> guard() {
    var guard = grant.getGuard();
    return grant.hasGuard()
        ? Optional.of(new Guard(List.copyOf(guard.getKeysList()), guard.getCreateRevision()))
        : Optional.empty();
  }

  /**
   * Completes with the reason when the hold is lost, and never if it is closed first. Its {@code
   * isDone}, {@code getNow} and timed {@code get} read the clock, as {@link #check} does.
   *
   * <p>Each call makes a future that the hold keeps. In a loop, reuse one or call {@link #check}.
   */
  public CompletableFuture<LostException> lost() {
    var notice = new LossNotice(held::lossOrNull);
    held.session.locked(() -> held.tellOfLoss(notice));
    return notice;
  }

  /** Throws {@link LostException} unless the hold is live. It reads the clock, so a pause shows. */
  public void check() {
    held.check();
  }

  /** For how long the hold is valid without a further renewal. Zero once it has ended. */
  public Duration validFor() {
    return Duration.ofNanos(held.nanosLeft());
  }

  /**
   * Gives the hold a new ttl, and returns once etcd has recorded it. A shorter one withdraws no
   * validity that was already granted. An election's hold is refused.
   */
  public void extend(Duration ttl) throws InterruptedException {
    Extending.run(held, ExtendRequest.newBuilder().setTtl(Time.toProto(ttl)));
  }

  /**
   * Keeps the name taken for this long from now, in place of what was left of {@link
   * Options#minHold}. Zero gives that up, so that a job that has failed can be run again.
   */
  public void setMinHold(Duration minHold) throws InterruptedException {
    Extending.run(held, ExtendRequest.newBuilder().setMinHold(Time.toProto(minHold)));
  }

  /** {@link #extend(Duration)} and {@link #setMinHold} in one step. */
  public void extend(Duration ttl, Duration minHold) throws InterruptedException {
    Extending.run(
        held,
        ExtendRequest.newBuilder().setTtl(Time.toProto(ttl)).setMinHold(Time.toProto(minHold)));
  }

  /**
   * Renews the hold only until its validity covers {@code span} from now, and then lets it run out.
   * Zero stops at once. While it is not renewed, the client hears of no loss but that expiry.
   *
   * @throws IllegalStateException if the hold has {@link Options#releaseOnDisconnect}
   */
  public void renewFor(Duration span) {
    if (held.request.getReleaseOnDisconnect()) {
      throw new IllegalStateException(
          "a hold with releaseOnDisconnect would be freed when its renewals stop");
    }
    held.session.locked(() -> held.renewUntil(Time.now() + Time.nanos(span)));
  }

  /**
   * Frees the lock, even on an interrupted thread or after the client was closed. Further calls do
   * nothing.
   *
   * @throws LostException if the work was not protected to its end
   */
  @Override
  public void close() {
    held.release();
  }

  @Override
  public String toString() {
    return "hold of \"" + held.request.getName() + "\" with token " + fencingToken();
  }
}
