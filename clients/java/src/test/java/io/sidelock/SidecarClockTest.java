package io.sidelock;

import static io.sidelock.Time.SECOND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.Duration;
import com.google.protobuf.Timestamp;
import io.sidelock.v1.Grant;
import org.junit.jupiter.api.Test;

class SidecarClockTest {
  private final long askedAt = Time.now() - 60 * SECOND;
  // A minute ago, the sidecar's clock showed 1,000 s.
  private final SidecarClock clock = new SidecarClock(askedAt, 1000 * SECOND);

  @Test
  void timeInABufferCountsAgainstAGrant() {
    assertEquals(askedAt + 40 * SECOND, clock.deadline(tenSecondsFrom(1030)));
    assertTrue(clock.isInDoubt(tenSecondsFrom(1030)));
  }

  @Test
  void aClockThatJumpsAheadStretchesNoGrant() {
    assertEquals(askedAt + 10 * SECOND, clock.deadline(tenSecondsFrom(5000)));
    assertTrue(clock.isInDoubt(tenSecondsFrom(5000)));
  }

  private static Grant tenSecondsFrom(long stamp) {
    return Grant.newBuilder()
        .setValidFor(Duration.newBuilder().setSeconds(10))
        .setExpireTime(Timestamp.newBuilder().setSeconds(stamp + 10))
        .build();
  }
}
