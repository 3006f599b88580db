package io.sidelock;

import io.sidelock.v1.Grant;

/**
 * Places grants on our monotonic clock, whatever time the sidecar's wall clock shows.
 *
 * <p>A grant was sent no earlier than the request that it answers. That bounds the offset between
 * the clocks, so the age of a later grant shows, as when it sat in a buffer during a pause.
 */
record SidecarClock(long askedAt, long answeredAt) {
  private static final long MAX_DOUBT = 250 * Time.MILLISECOND;

  static SidecarClock of(Exchange<?> request, Grant answer) {
    return new SidecarClock(request.sentAt, stamp(answer));
  }

  /** The bound of another answer, unless this one is closer and still fits. */
  SidecarClock learn(Exchange<?> request, Grant answer) {
    long sentAt = sentAt(answer);
    return request.sentAt <= sentAt && sentAt <= Time.now() ? this : of(request, answer);
  }

  /** When the grant runs out, or earlier. */
  long deadline(Grant grant) {
    long sentAt = sentAt(grant);
    // A grant from the future means that the sidecar's clock has jumped.
    return (sentAt > Time.now() ? askedAt : sentAt) + Time.nanos(grant.getValidFor());
  }

  /** Whether that deadline gives away so much that it is worth asking anew. */
  boolean isInDoubt(Grant grant) {
    long age = Time.now() - sentAt(grant);
    return age < 0 || age > Math.min(Time.nanos(grant.getValidFor()) / 10, MAX_DOUBT);
  }

  private long sentAt(Grant grant) {
    return askedAt + (stamp(grant) - answeredAt);
  }

  private static long stamp(Grant grant) {
    var expiry = grant.getExpireTime();
    return expiry.getSeconds() * Time.SECOND + expiry.getNanos() - Time.nanos(grant.getValidFor());
  }
}
