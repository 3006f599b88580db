package io.sidelock.adapters;

import static io.sidelock.adapters.Threads.await;
import static io.sidelock.adapters.Threads.follow;
import static org.assertj.core.api.Assertions.assertThat;

import example.Billing;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

/** The recipe, as two processes with a sidecar each. */
class SpringBootTest {
  private static final int TICK_SECONDS = 5;
  private static final Pattern RUN = Pattern.compile("invoices at (\\S+) with token (\\d+)");

  private record Run(Process app, long tick, long token) {}

  private final List<Run> runs = new CopyOnWriteArrayList<>();
  private final CountDownLatch starting = new CountDownLatch(2);

  @Test
  void twoAppsRunAJobOnceATickAndOneGoesOnWhenTheOtherStops() throws Exception {
    List<Process> apps = List.of(start(Pod.ONE), start(Pod.TWO));
    try {
      starting.await();
      int alone = runs.size();
      await(() -> runs.size() >= alone + 3);

      Process winner = runs.get(runs.size() - 1).app();
      winner.destroy();
      winner.waitFor();
      await(() -> runs.get(runs.size() - 1).app() != winner);

      assertThat(runs).extracting(Run::tick).doesNotHaveDuplicates();
      assertThat(runs).extracting(Run::token).isSorted().doesNotHaveDuplicates();
      // The first may have come late, from an app that was still loading its classes.
      assertThat(runs.get(alone + 2).tick()).isEqualTo(runs.get(alone + 1).tick() + 1);
    } finally {
      apps.forEach(Programs::kill);
    }
  }

  private Process start(Pod pod) {
    var command =
        new ProcessBuilder(
            // Their start would starve etcd, and the other tests count in seconds.
            "nice",
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-Dlogging.level.example=info",
            "-Dspring.main.banner-mode=off",
            "-cp",
            System.getProperty("java.class.path"),
            Billing.class.getName());
    command.environment().put("SIDELOCK_ADDR", pod.address);
    Process app = Programs.start(command.redirectErrorStream(true));
    follow(app.inputReader(), line -> read(app, line));
    return app;
  }

  private void read(Process app, String line) {
    System.out.println("app " + app.pid() + ": " + line);
    var run = RUN.matcher(line);
    if (run.matches()) {
      long tick = Instant.parse(run.group(1)).getEpochSecond() / TICK_SECONDS;
      runs.add(new Run(app, tick, Long.parseLong(run.group(2))));
    } else if (line.contains("Started Billing")) {
      starting.countDown();
    }
  }
}
