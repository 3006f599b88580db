package io.sidelock;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Test;

/** The first call of a new JVM, with a patience of a second. */
class SlowStartTest {
  /** As under a CPU limit of 200m. It ends with the app. */
  private static final String THROTTLE =
      "while kill -STOP $0; do sleep 0.08; kill -CONT $0; sleep 0.02; done";

  @Test
  void aJvmWithLittleCpuDoesNotBlameTheSidecarForItsOwnStart() throws Exception {
    try (var sidecar = new DevSidecar()) {
      Process app = start(sidecar);
      Process throttle =
          new ProcessBuilder("sh", "-c", THROTTLE, Long.toString(app.pid()))
              .redirectError(Redirect.DISCARD)
              .start();
      try {
        assertEquals("granted", app.inputReader().readLine());
      } finally {
        throttle.destroyForcibly();
        app.destroyForcibly();
      }
    }
  }

  @Test
  void aFrozenSidecarIsStillNoticed() throws Exception {
    try (var sidecar = new DevSidecar()) {
      sidecar.freeze();
      Process app = start(sidecar);
      try {
        assertEquals("unavailable", app.inputReader().readLine());
      } finally {
        app.destroyForcibly();
      }
    }
  }

  private static Process start(DevSidecar sidecar) throws Exception {
    return new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-XX:TieredStopAtLevel=1",
            "-cp",
            System.getProperty("java.class.path"),
            App.class.getName(),
            sidecar.address)
        .redirectError(Redirect.INHERIT)
        .start();
  }

  static final class App {
    public static void main(String[] address) throws InterruptedException {
      var client = new Sidelock(address[0], Duration.ofSeconds(1));
      try {
        client.lock("job", new Options().waitAtMost(Duration.ZERO));
        System.out.println("granted");
      } catch (UnavailableException outage) {
        System.out.println("unavailable");
      }
    }
  }
}
