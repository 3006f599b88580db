package io.sidelock;

import static java.util.Objects.requireNonNull;

import io.grpc.ManagedChannel;
import io.sidelock.v1.GetQueueRequest;
import io.sidelock.v1.InspectServiceGrpc;
import io.sidelock.v1.ListLocksRequest;
import io.sidelock.v1.RecallRequest;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Callable;

/** The real binary, named by $SIDELOCK, as {@code serve --dev}. */
final class DevSidecar implements AutoCloseable {
  final String address;
  final String socket;

  private final Path socketFile = Files.createTempDirectory("sidelock").resolve("api.sock");
  private final Process process;
  private final ManagedChannel channel;

  DevSidecar() throws Exception {
    try (var free = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      address = "127.0.0.1:" + free.getLocalPort();
    }
    socket = "unix:" + socketFile;
    String binary = requireNonNull(System.getenv("SIDELOCK"), "run scripts/test java");
    process =
        new ProcessBuilder(
                binary,
                "serve",
                "--dev",
                "--allow-release",
                "--listen",
                address,
                "--listen",
                socket)
            .redirectError(Redirect.DISCARD)
            .start();
    try (var client = new Sidelock(address)) {
      client.leader("any");
    }
    channel = Channels.open(address);
  }

  int tickets(String name) {
    var request = GetQueueRequest.newBuilder().setName(name).build();
    return InspectServiceGrpc.newBlockingStub(channel).getQueue(request).getQueue().getLength();
  }

  boolean isEmpty() {
    var request = ListLocksRequest.getDefaultInstance();
    return InspectServiceGrpc.newBlockingStub(channel).listLocks(request).getLocksCount() == 0;
  }

  void recall(String name, long token) {
    var request = RecallRequest.newBuilder().setName(name).setFencingToken(token).build();
    InspectServiceGrpc.newBlockingStub(channel).recall(request);
  }

  void awaitTickets(String name, int count) throws Exception {
    await(() -> tickets(name) == count);
  }

  void freeze() throws Exception {
    signal(process, "STOP");
  }

  static void signal(Process target, String name) throws Exception {
    new ProcessBuilder("sh", "-c", "kill -" + name + " " + target.pid()).start().waitFor();
  }

  /** JUnit's timeout bounds it. */
  static void await(Callable<Boolean> condition) throws Exception {
    while (!condition.call()) {
      Thread.sleep(10);
    }
  }

  @Override
  public void close() throws IOException {
    channel.shutdownNow();
    process.destroyForcibly().onExit().join();
    try (var files = Files.list(socketFile.getParent())) {
      files.forEach(file -> file.toFile().delete());
    }
    Files.delete(socketFile.getParent());
  }
}
