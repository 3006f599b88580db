package io.sidelock.testing;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import io.sidelock.BusyException;
import io.sidelock.Hold;
import io.sidelock.LostException;
import io.sidelock.Options;
import io.sidelock.Sidelock;
import java.time.Duration;
import org.junit.jupiter.api.Test;

class ReportTest {
  /** The code under test. */
  static String report(Sidelock client, Runnable write) throws InterruptedException {
    try (Hold hold = client.lock("report", new Options().waitAtMost(Duration.ZERO))) {
      hold.check();
      write.run();
      return "written";
    } catch (BusyException busy) {
      return "skipped";
    } catch (LostException lost) {
      return "unsafe";
    }
  }

  @Test
  void aBusyLockSkipsTheReport() throws InterruptedException {
    try (var fake = new FakeSidecar()) {
      fake.busy("report");
      assertEquals("skipped", report(fake.client(), () -> {}));

      fake.free("report");
      assertEquals("written", report(fake.client(), () -> {}));
      assertFalse(fake.isHeld("report"));
    }
  }

  @Test
  void aLossIsNoticed() throws InterruptedException {
    try (var fake = new FakeSidecar()) {
      assertEquals("unsafe", report(fake.client(), () -> fake.lose("report", "key_removed")));
    }
  }
}
