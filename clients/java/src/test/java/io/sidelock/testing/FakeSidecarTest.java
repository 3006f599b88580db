package io.sidelock.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.sidelock.BusyException;
import io.sidelock.Hold;
import io.sidelock.LostException;
import io.sidelock.Options;
import io.sidelock.Sidelock;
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
  void anAdvanceEndsAHoldThatIsNoLongerRenewedAndGrantsAWaitBeforeItRunsOut() throws Exception {
    Hold renewed = fake.client().lock("renewed");
    Hold left = fake.client().lock("job", new Options().ttl(Duration.ofHours(1)));
    left.renewFor(Duration.ZERO);
    var options =
        new Options()
            .waitAtMost(Duration.ofHours(2))
            .onQueued(queued -> fake.advance(Duration.ofHours(3)));

    fake.client().lock("job", options).close();

    assertEquals("expired", left.lost().get().reason());
    renewed.close();
  }

  @Test
  void aRecalledHoldKeepsItsNameUntilItIsClosed() throws Exception {
    var once = new Options().waitAtMost(Duration.ZERO).ttl(Duration.ofHours(1));
    Hold hold = fake.client().lock("job", once.minHold(Duration.ofHours(1)));

    fake.lose("job", "recalled");

    assertThrows(BusyException.class, () -> fake.client().lock("job", once));
    assertEquals("recalled", assertThrows(LostException.class, hold::close).reason());
    fake.client().lock("job", once).close();
  }

  @Test
  void aClientOfTheAppsOwnSharesTheLocks() throws Exception {
    try (var own = new Sidelock(fake.address())) {
      own.lock("job");

      var once = new Options().waitAtMost(Duration.ZERO);
      assertThrows(BusyException.class, () -> fake.client().lock("job", once));
    }
  }

  @Test
  void anOutageFailsCallsUntilItIsOver() throws Exception {
    fake.unavailable(true);
    assertThrows(UnavailableException.class, () -> fake.client().lock("job"));

    fake.unavailable(false);
    fake.client().lock("job").close();
  }
}
