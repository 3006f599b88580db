package io.sidelock;

import static java.time.Duration.ZERO;
import static java.time.Duration.ofHours;
import static java.time.Duration.ofSeconds;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Instant;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Changing how long a live hold lasts. */
class DurationsTest {
  private static final Options BRIEF = new Options().ttl(ofSeconds(2));

  @AutoClose private final DevSidecar sidecar;
  @AutoClose private final Sidelock client;

  DurationsTest() throws Exception {
    sidecar = new DevSidecar();
    client = new Sidelock(sidecar.address);
  }

  @Test
  void aLongerTtlOutlastsAFrozenSidecar() throws Exception {
    Hold extended = client.lock("extended", BRIEF);
    Hold plain = client.lock("plain", new Options().ttl(ofSeconds(3)));

    extended.extend(ofHours(1));
    sidecar.freeze();

    plain.lost().get();
    extended.check();
  }

  @Test
  void aRefusedExtensionLeavesTheHoldAndAClosedHoldIsNotRevived() throws Exception {
    Hold hold = client.lock("job", new Options().minHold(ofHours(1)));
    assertThrows(SidelockException.class, () -> hold.extend(ofHours(25)));

    hold.setMinHold(ZERO);
    hold.close();

    assertThrows(LostException.class, () -> hold.extend(ofHours(1)));
    assertEquals(0, sidecar.tickets("job"));
  }

  @Test
  void renewalsCanStopAndGoOnForAGivenTime() throws Exception {
    Hold hold = client.lock("job", BRIEF);
    Instant end = Instant.now().plusSeconds(3);

    hold.renewFor(ZERO);
    hold.renewFor(ofSeconds(3));

    assertEquals("expired", hold.lost().get().reason());
    assertTrue(Instant.now().isAfter(end));
    sidecar.awaitTickets("job", 0);
  }

  @Test
  void aHoldThatEndsWithItsStreamCannotStopItsRenewals() throws Exception {
    Hold hold = client.lock("job", new Options().releaseOnDisconnect());

    assertThrows(IllegalStateException.class, () -> hold.renewFor(ZERO));

    hold.close();
  }
}
