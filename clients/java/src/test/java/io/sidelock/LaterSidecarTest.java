package io.sidelock;

import static java.util.concurrent.CompletableFuture.delayedExecutor;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.google.protobuf.Any;
import com.google.protobuf.Duration;
import com.google.protobuf.Empty;
import com.google.rpc.Code;
import com.google.rpc.ErrorInfo;
import com.google.rpc.Status;
import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.StreamObserver;
import io.sidelock.v1.Grant;
import io.sidelock.v1.HoldRequest;
import io.sidelock.v1.HoldResponse;
import io.sidelock.v1.KeepAliveRequest;
import io.sidelock.v1.KeepAliveResponse;
import io.sidelock.v1.LockServiceGrpc;
import io.sidelock.v1.UnlockRequest;
import io.sidelock.v1.UnlockResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.CompletableFuture;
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
    assertEquals(List.of("handle"), sidecar.unlocked);
  }

  @Test
  void aGrantThatIsLostBeforeTheAppGetsItIsUnlocked() {
    var options =
        new Options()
            .onQueued(
                queued -> {
                  sidecar.lose();
                  // The client asks about a grant that has waited this long to be read.
                  CompletableFuture.runAsync(() -> {}, delayedExecutor(300, MILLISECONDS)).join();
                });

    var loss = assertThrows(LostException.class, () -> client.lock("job", options));

    assertEquals(CAUSE, loss.reason());
    assertEquals(List.of("handle"), sidecar.unlocked);
  }

  private static final class LaterSidecar extends LockServiceGrpc.LockServiceImplBase {
    private static final Grant GRANT =
        Grant.newBuilder()
            .setHandle("handle")
            .setValidFor(Duration.newBuilder().setSeconds(3600))
            .build();

    final List<String> unlocked = new CopyOnWriteArrayList<>();

    private final CompletableFuture<StreamObserver<HoldResponse>> stream =
        new CompletableFuture<>();

    private volatile boolean isLost;

    void lose() {
      isLost = true;
      stream.join().onError(loss());
    }

    private static Exception loss() {
      var info = ErrorInfo.newBuilder().setReason("LOCK_LOST").putMetadata("cause", CAUSE);
      var status =
          Status.newBuilder()
              .setCode(Code.FAILED_PRECONDITION_VALUE)
              .addDetails(Any.pack(Empty.getDefaultInstance()))
              .addDetails(Any.pack(info.build()));
      return StatusProto.toStatusRuntimeException(status.build());
    }

    @Override
    public void hold(HoldRequest request, StreamObserver<HoldResponse> replies) {
      var queued = io.sidelock.v1.Queued.getDefaultInstance();
      replies.onNext(HoldResponse.newBuilder().setQueued(queued).build());
      replies.onNext(HoldResponse.newBuilder().setGranted(GRANT).build());
      stream.complete(replies);
    }

    @Override
    public void keepAlive(KeepAliveRequest request, StreamObserver<KeepAliveResponse> reply) {
      if (isLost) {
        reply.onError(loss());
        return;
      }
      reply.onNext(KeepAliveResponse.newBuilder().setGrant(GRANT).build());
      reply.onCompleted();
    }

    @Override
    public void unlock(UnlockRequest request, StreamObserver<UnlockResponse> reply) {
      unlocked.add(request.getHandle());
      reply.onNext(UnlockResponse.getDefaultInstance());
      reply.onCompleted();
    }
  }
}
