package io.sidelock;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.google.protobuf.Duration;
import com.google.rpc.Code;
import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import io.sidelock.v1.Command;
import io.sidelock.v1.Event;
import io.sidelock.v1.Failure;
import io.sidelock.v1.Grant;
import io.sidelock.v1.Granted;
import io.sidelock.v1.Released;
import io.sidelock.v1.SessionServiceGrpc;
import io.sidelock.v1.Validity;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** A sidecar of a later version, which no real binary can play. */
class LaterSidecarTest {
  private static final String CAUSE = "not_yet_invented";

  private final LaterSidecar sidecar = new LaterSidecar();

  @AutoClose("shutdownNow")
  private final Server server;

  @AutoClose private final Sidelock client;

  LaterSidecarTest() throws IOException {
    var address = new InetSocketAddress("127.0.0.1", 0);
    server = NettyServerBuilder.forAddress(address).addService(sidecar).build().start();
    client = new Sidelock("127.0.0.1:" + server.getPort());
  }

  @Test
  void aLossOfAnUnknownCauseIsReportedAndOnlyTheAppsCloseUnlocks() throws Exception {
    Hold hold = client.lock("job");

    sidecar.lose();

    assertEquals(CAUSE, hold.lost().get().reason());
    assertEquals(List.of(), sidecar.unlocked);
    assertEquals(CAUSE, assertThrows(LostException.class, hold::close).reason());
    assertEquals(List.of("job"), sidecar.unlocked);
  }

  @Test
  void aGrantThatIsLostBeforeTheAppGetsItIsUnlocked() throws Exception {
    Hold witness = client.lock("witness");
    var options =
        new Options()
            .onQueued(
                queued -> {
                  sidecar.lose();
                  // Its loss comes last on the stream.
                  witness.lost().join();
                });

    var loss = assertThrows(LostException.class, () -> client.lock("job", options));

    assertEquals(CAUSE, loss.reason());
    client.close();
    assertEquals(List.of("job"), sidecar.unlocked);
  }

  /** Grants every lock at once, with its name as the handle. */
  private static final class LaterSidecar extends SessionServiceGrpc.SessionServiceImplBase
      implements StreamObserver<Command> {
    private static final Duration HOUR = Duration.newBuilder().setSeconds(3600).build();

    final List<String> unlocked = new CopyOnWriteArrayList<>();

    private final Deque<Long> newestFirst = new ArrayDeque<>();
    private StreamObserver<Event> events;

    synchronized void lose() {
      var loss =
          Failure.newBuilder().setCode(Code.FAILED_PRECONDITION_VALUE).putMetadata("cause", CAUSE);
      newestFirst.forEach(id -> events.onNext(Event.newBuilder().setId(id).setLost(loss).build()));
    }

    @Override
    public synchronized StreamObserver<Command> session(StreamObserver<Event> events) {
      this.events = events;
      return this;
    }

    @Override
    public synchronized void onNext(Command command) {
      var event = Event.newBuilder().setId(command.getId());
      // This is how an event of an unknown kind reads.
      events.onNext(event.build());
      if (command.hasLock()) {
        newestFirst.push(command.getId());
        var granted =
            Granted.newBuilder()
                .setGrant(Grant.newBuilder().setHandle(command.getLock().getName()))
                .setValidity(Validity.newBuilder().setSeq(command.getSeq()).setValidFor(HOUR));
        events.onNext(event.setQueued(io.sidelock.v1.Queued.getDefaultInstance()).build());
        events.onNext(event.setGranted(granted).build());
      } else if (command.hasRelease()) {
        unlocked.add(command.getRelease().getHandle());
        events.onNext(event.setReleased(Released.getDefaultInstance()).build());
      }
    }

    @Override
    public void onError(Throwable clientLeft) {}

    @Override
    public void onCompleted() {}
  }
}
