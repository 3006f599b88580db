package io.sidelock.adapters;

import java.io.BufferedReader;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/** JUnit's timeout bounds every wait. */
final class Threads {
  private Threads() {}

  static <T> FutureTask<T> inThread(Callable<T> work) {
    var task = new FutureTask<>(work);
    new Thread(task).start();
    return task;
  }

  /** A daemon, since the program may outlive the tests. */
  static void follow(BufferedReader output, Consumer<String> reader) {
    var thread = new Thread(() -> output.lines().forEach(reader));
    thread.setDaemon(true);
    // Killing a program closes its output under the reader.
    thread.setUncaughtExceptionHandler((ended, closed) -> {});
    thread.start();
  }

  static void await(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) {
      Thread.sleep(50);
    }
  }
}
