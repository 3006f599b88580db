package io.sidelock;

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
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

/** A sidecar of a later version, which no real binary can play. */
class LaterSidecarTest {
  @Test
  void aLossOfAnUnknownCauseIsReportedAndOnlyTheAppsCloseUnlocks() throws Exception {
    var sidecar = new LaterSidecar();
    var address = new InetSocketAddress("127.0.0.1", 0);
    Server server = NettyServerBuilder.forAddress(address).addService(sidecar).build().start();
    try (var client = new Sidelock("127.0.0.1:" + server.getPort())) {
      Hold hold = client.lock("job");

      sidecar.lose("not_yet_invented");

      assertEquals("not_yet_invented", hold.lost().get().reason());
      assertEquals(List.of(), sidecar.unlocked);
      assertEquals("not_yet_invented", assertThrows(LostException.class, hold::close).reason());
      assertEquals(List.of("handle"), sidecar.unlocked);
    } finally {
      server.shutdownNow();
    }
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

    void lose(String cause) {
      var info = ErrorInfo.newBuilder().setReason("LOCK_LOST").putMetadata("cause", cause);
      var status =
          Status.newBuilder()
              .setCode(Code.FAILED_PRECONDITION_VALUE)
              .addDetails(Any.pack(Empty.getDefaultInstance()))
              .addDetails(Any.pack(info.build()));
      stream.join().onError(StatusProto.toStatusRuntimeException(status.build()));
    }

    @Override
    public void hold(HoldRequest request, StreamObserver<HoldResponse> replies) {
      replies.onNext(HoldResponse.newBuilder().setGranted(GRANT).build());
      stream.complete(replies);
    }

    @Override
    public void keepAlive(KeepAliveRequest request, StreamObserver<KeepAliveResponse> reply) {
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
