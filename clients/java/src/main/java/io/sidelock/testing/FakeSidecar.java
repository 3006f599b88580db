package io.sidelock.testing;

import static java.util.Objects.requireNonNull;

import io.grpc.Server;
import io.grpc.ServerBuilder;
import io.grpc.inprocess.InProcessServerBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.sidelock.Sidelock;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.UUID;

/**
 * Stands in for a sidecar in your tests, and makes a lock busy, lost or unavailable on demand.
 *
 * <p>It serves a real client from memory, with the sidecar's modes, durations and refusals. An
 * unfair lock is served fairly. Its clock runs with real time, and {@link #advance} adds to it.
 */
public final class FakeSidecar implements AutoCloseable {
  private final FakeClock clock = new FakeClock();
  private final Server inMemory;
  private final Sidelock client;
  // Null until its address is asked for.
  private Server onPort;

  /** Opens no port. */
  public FakeSidecar() {
    // The client knows an address that starts so for a server in this process.
    String name = "fake-sidecar/" + UUID.randomUUID();
    inMemory = serve(InProcessServerBuilder.forName(name));
    client = new Sidelock(name, Duration.ZERO);
  }

  /** A client without patience, so that a test of an outage is quick. */
  public Sidelock client() {
    return client;
  }

  /** A loopback port, for code that makes its own client. */
  public synchronized String address() {
    if (onPort == null) {
      onPort = serve(NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0)));
    }
    return "127.0.0.1:" + onPort.getPort();
  }

  /** Has someone else take the lock, after any present holder, until {@link #free}. */
  public void busy(String name) {
    clock.run(locks -> locks.queues.busy.add(requireNonNull(name)));
  }

  /** Undoes {@link #busy}, so that the first waiter is granted. */
  public void free(String name) {
    clock.run(locks -> locks.queues.busy.remove(name));
  }

  /**
   * Ends every hold of the name with a cause such as {@code key_removed}. The client hears of it a
   * moment later.
   *
   * @throws IllegalStateException if no client holds the lock
   */
  public void lose(String name, String cause) {
    requireNonNull(cause);
    clock.run(
        locks -> {
          var holders = locks.queues.holders(name);
          if (holders.isEmpty()) {
            throw new IllegalStateException("no client holds \"" + name + "\"");
          }
          holders.forEach(ticket -> locks.lose(ticket, cause));
        });
  }

  /** Answers new calls as a sidecar without etcd does, or serves them again. Holds go on. */
  public void unavailable(boolean isUnavailable) {
    clock.run(locks -> locks.isUnavailable = isUnavailable);
  }

  /** Whether a client holds the lock. {@link #busy} and a name that lingers do not count. */
  public boolean isHeld(String name) {
    return clock.get(locks -> !locks.queues.holders(name).isEmpty());
  }

  /**
   * Lets time pass for {@code waitAtMost}, {@code maxHold}, {@code minHold} and {@code lockDelay}.
   * Holds that are still being renewed survive, and others run out by their ttl. The client hears
   * of it a moment later.
   */
  public void advance(Duration time) {
    clock.advance(time);
  }

  @Override
  public synchronized void close() {
    client.close();
    inMemory.shutdownNow();
    if (onPort != null) {
      onPort.shutdownNow();
    }
    clock.stop();
  }

  private Server serve(ServerBuilder<?> builder) {
    try {
      return builder.addServices(new FakeServices(clock).all()).build().start();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
