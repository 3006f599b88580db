package io.sidelock.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.sidelock.BusyException;
import io.sidelock.Hold;
import io.sidelock.Options;
import io.sidelock.UnavailableException;
import java.time.Duration;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class FakeSidecarTest {
  @AutoClose private final FakeSidecar fake = new FakeSidecar();

  @Test
  void aWaiterRunsOutOfTimeOrIsGrantedOnceTheLockIsFree() throws Exception {
    fake.busy("job");
    var brief = new Options().waitAtMost(Duration.ofMillis(50));
    assertThrows(BusyException.class, () -> fake.client().lock("job", brief));

    Hold hold = fake.client().lock("job", new Options().onQueued(queued -> fake.free("job")));

    assertTrue(fake.isHeld("job"));
    assertTrue(fake.client().check("job", hold.fencingToken()));
    assertFalse(fake.client().check("job", hold.fencingToken() + 1));
    assertTrue(hold.fencingToken() > 1L << 50);
  }

  @Test
  void aLeaderLosesWithTheGivenCauseAndTheNextResigns() throws Exception {
    Hold lead = fake.client().campaign("boss", new byte[0]);

    fake.lose("boss", "lease_gone");

    assertEquals("lease_gone", lead.lost().get().reason());
    assertThrows(IllegalStateException.class, () -> fake.lose("boss", "ended"));
    fake.client().campaign("boss", new byte[0]).close();
    assertFalse(fake.isHeld("boss"));
  }

  @Test
  void anOutageFailsCallsUntilItIsOver() throws Exception {
    fake.unavailable(true);
    assertThrows(UnavailableException.class, () -> fake.client().lock("job"));

    fake.unavailable(false);
    fake.client().lock("job").close();
  }
}
