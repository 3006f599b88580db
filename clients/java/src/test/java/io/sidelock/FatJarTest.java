package io.sidelock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FatJarTest {
  @ParameterizedTest
  @ValueSource(strings = {"fat-jar-with-dependencies.jar", "fat-shaded.jar"})
  void anAppLocksFromAFatJarAndUnlocksInAShutdownHook(String jar) throws Exception {
    try (var sidecar = new DevSidecar()) {
      String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
      String classes = "target/" + jar + ":target/test-classes";
      Process app =
          new ProcessBuilder(
                  java,
                  "-XX:TieredStopAtLevel=1",
                  "-cp",
                  classes,
                  App.class.getName(),
                  sidecar.address,
                  sidecar.socket)
              .redirectError(Redirect.INHERIT)
              .start();
      try (var lines = app.inputReader()) {
        assertEquals("holding", lines.readLine());
        assertEquals(1, sidecar.tickets("job"));

        DevSidecar.signal(app, "TERM");

        assertEquals("cleaned up", lines.readLine());
        app.waitFor();
        assertTrue(sidecar.isEmpty());
      } finally {
        app.destroyForcibly();
      }
    }
  }

  static final class App {
    private static final Options LONG = new Options().ttl(Duration.ofHours(1));

    public static void main(String[] addresses) throws InterruptedException {
      Hold hold = new Sidelock(addresses[0]).lock("job", LONG);
      Runtime.getRuntime().addShutdownHook(new Thread(() -> cleanUp(hold, addresses[1])));
      System.out.println("holding");
      Thread.sleep(Long.MAX_VALUE);
    }

    private static void cleanUp(Hold hold, String socket) {
      hold.close();
      try (var late = new Sidelock(socket)) {
        late.lock("clean-up", LONG).close();
        System.out.println("cleaned up");
      } catch (InterruptedException interrupt) {
        throw new AssertionError(interrupt);
      }
    }
  }
}
