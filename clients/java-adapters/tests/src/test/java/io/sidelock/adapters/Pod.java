package io.sidelock.adapters;

import io.sidelock.Sidelock;
import java.lang.ProcessBuilder.Redirect;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;

/** A sidecar on the shared etcd, and a client of it. */
final class Pod implements AutoCloseable {
  /** For tests that leave their sidecar alone. */
  static final Pod ONE = new Pod();

  static final Pod TWO = new Pod();

  final String address = Programs.freeAddress();
  final Sidelock client = new Sidelock(address);

  private final List<String> log = new CopyOnWriteArrayList<>();
  private Process sidecar;

  Pod() {
    startSidecar();
  }

  /** Returns once it has reached etcd. */
  void startSidecar() {
    var serve =
        Programs.named("SIDELOCK", "serve", "--listen", address, "--endpoints", Etcd.ADDRESS);
    serve.command().add("--allow-release");
    sidecar = Programs.start(serve.redirectError(Redirect.PIPE));
    Threads.follow(sidecar.errorReader(), log::add);
    findsBusy("ready");
  }

  void killSidecar() {
    Programs.kill(sidecar);
  }

  /** What {@code sidelock release} prints. */
  FutureTask<String> release(String name, long token) {
    var release = Programs.named("SIDELOCK", "release", name, "--token", Long.toString(token));
    release.environment().put("SIDELOCK_ADDR", address);
    return Threads.inThread(() -> Programs.start(release).inputReader().readLine());
  }

  boolean hasAdoptedAHold() {
    return log.stream().anyMatch(line -> line.contains("adopted a hold"));
  }

  /** Reads etcd and takes no lock. Any holder counts as the leader of its name. */
  boolean findsBusy(String name) {
    try {
      return client.leader(name).isPresent();
    } catch (InterruptedException timeout) {
      throw new AssertionError(timeout);
    }
  }

  @Override
  public void close() {
    client.close();
    killSidecar();
  }
}
