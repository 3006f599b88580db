package io.sidelock.testing;

import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.sidelock.Sidelock;
import io.sidelock.UnavailableException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.time.Duration;

/**
 * Stands in for a sidecar in your tests, and makes a lock busy, lost or unavailable on demand.
 *
 * <p>It serves {@code lock}, {@code campaign} and {@code check} to a real client. Every lock is
 * exclusive, on its first name, and never runs out.
 */
public final class FakeSidecar implements AutoCloseable {
  private static final Duration CONNECT_LIMIT = Duration.ofSeconds(30);

  private final FakeLocks locks = new FakeLocks();
  private final Server server;
  private final Sidelock client;

  /** Listens on a free loopback port. */
  public FakeSidecar() {
    var builder = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0));
    try {
      server = builder.addServices(FakeServices.of(locks)).build().start();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    client = new Sidelock(address(), Duration.ZERO);
    connect();
  }

  /** A client without patience, so that a test of an outage is quick. */
  public Sidelock client() {
    return client;
  }

  /** For code that makes its own client. */
  public String address() {
    return "127.0.0.1:" + server.getPort();
  }

  /** Has someone else take the lock, after any present holder, until {@link #free}. */
  public void busy(String name) {
    locks.setBusy(name, true);
  }

  /** Undoes {@link #busy}, so that the first waiter is granted. */
  public void free(String name) {
    locks.setBusy(name, false);
  }

  /**
   * Ends the hold with a cause such as {@code key_removed}. The client hears of it a moment later.
   *
   * @throws IllegalStateException if no client holds the lock
   */
  public void lose(String name, String cause) {
    locks.lose(name, cause);
  }

  /** Answers new calls as a sidecar without etcd does, or serves them again. Holds go on. */
  public void unavailable(boolean isUnavailable) {
    locks.isUnavailable = isUnavailable;
  }

  /** Whether a client holds the lock. {@link #busy} does not count. */
  public boolean isHeld(String name) {
    return locks.token(name).isPresent();
  }

  @Override
  public void close() {
    client.close();
    server.shutdownNow();
  }

  /** A busy JVM can take longer to load gRPC than a client without patience gives a call. */
  private void connect() {
    long started = System.nanoTime();
    while (true) {
      try {
        client.check("connected", 1);
        return;
      } catch (UnavailableException notYet) {
        if (System.nanoTime() - started > CONNECT_LIMIT.toNanos()) {
          close();
          throw notYet;
        }
      } catch (InterruptedException interrupt) {
        Thread.currentThread().interrupt();
        return;
      }
    }
  }
}
