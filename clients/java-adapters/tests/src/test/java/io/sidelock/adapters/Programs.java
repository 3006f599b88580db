package io.sidelock.adapters;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.ArrayList;
import java.util.List;

/** Starts the real programs. Those that no test stops end with the test run. */
final class Programs {
  private Programs() {}

  /** The program that an environment variable names. */
  static ProcessBuilder named(String variable, String... arguments) {
    var words = new ArrayList<>(List.of(arguments));
    words.add(0, requireNonNull(System.getenv(variable), "run scripts/test java"));
    return new ProcessBuilder(words).redirectError(Redirect.DISCARD);
  }

  static Process start(ProcessBuilder program) {
    try {
      Process process = program.start();
      Runtime.getRuntime().addShutdownHook(new Thread(() -> kill(process)));
      return process;
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static void kill(Process process) {
    process.destroyForcibly().onExit().join();
  }

  static String freeAddress() {
    try (var free = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      return "127.0.0.1:" + free.getLocalPort();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
