package io.sidelock;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class OwnerTest {
  @Test
  void anOwnerIsEscapedAndCutAtACharacter() {
    assertEquals("pid%207/a:b~%0A%25%C3%A9", Owner.encode("pid 7/a:b~\n%é"));
    assertEquals("a".repeat(255), Owner.encode("a".repeat(255) + "é"));
  }
}
