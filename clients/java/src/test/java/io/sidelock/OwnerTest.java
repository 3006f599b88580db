package io.sidelock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;

class OwnerTest {
  @Test
  void anOwnerIsCutAtACharacter() {
    assertEquals("a".repeat(255), Owner.cut("a".repeat(255) + "é"));
  }

  @Test
  void aLongThreadNameLeavesRoomForTheThreadsId() throws Exception {
    var owner = new FutureTask<>(Owner::ofThisThread);
    var thread = new Thread(owner, "€".repeat(200));
    thread.start();

    assertEquals(owner.get(), Owner.cut(owner.get()));
    assertTrue(owner.get().endsWith("€-" + thread.getId()));
  }
}
