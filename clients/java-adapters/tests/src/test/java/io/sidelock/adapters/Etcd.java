package io.sidelock.adapters;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.springframework.util.FileSystemUtils;

/** The one etcd that all tests share. */
final class Etcd {
  static final String ADDRESS = start();

  private Etcd() {}

  /** The number of holders and waiters. */
  static long tickets(String name) {
    var keys = etcdctl("get", "--prefix", "--keys-only", "sidelock/" + name + "/");
    return keys.stream().filter(line -> !line.isEmpty()).count();
  }

  /** Changes with any write to the name's keys. */
  static List<String> revisions(String name) {
    var fields = etcdctl("get", "--prefix", "--write-out=fields", "sidelock/" + name + "/");
    return fields.stream().filter(line -> line.contains("ModRevision")).toList();
  }

  /** Deletes the holder's key, and leaves those of the waiters. */
  static void deleteHolder(String name) {
    String prefix = "sidelock/" + name + "/";
    String oldest = etcdctl("get", "--prefix", "--keys-only", "--sort-by=CREATE", prefix).get(0);
    assertThat(etcdctl("del", oldest)).containsExactly("1");
  }

  private static List<String> etcdctl(String... arguments) {
    var command = Programs.named("ETCDCTL", arguments);
    command.command().addAll(1, List.of("--endpoints", ADDRESS, "--command-timeout", "60s"));
    Process etcdctl = Programs.start(command);
    List<String> lines = etcdctl.inputReader().lines().toList();
    assertThat(etcdctl.onExit().join().exitValue()).isZero();
    return lines;
  }

  private static String start() {
    String address = Programs.freeAddress();
    try {
      Path data = Files.createTempDirectory("sidelock-etcd");
      Process etcd =
          Programs.start(
              Programs.named(
                  "ETCD",
                  "--data-dir=" + data,
                  "--listen-client-urls=http://" + address,
                  "--advertise-client-urls=http://" + address,
                  "--listen-peer-urls=http://127.0.0.1:0"));
      Runtime.getRuntime().addShutdownHook(new Thread(() -> remove(etcd, data)));
      return address;
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static void remove(Process etcd, Path data) {
    Programs.kill(etcd);
    FileSystemUtils.deleteRecursively(data.toFile());
  }
}
