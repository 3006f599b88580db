package io.sidelock.testing;

import io.grpc.ServerCallHandler;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import io.sidelock.v1.CampaignRequest;
import io.sidelock.v1.CampaignResponse;
import io.sidelock.v1.CheckTokenRequest;
import io.sidelock.v1.CheckTokenResponse;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.ExtendRequest;
import io.sidelock.v1.ExtendResponse;
import io.sidelock.v1.HoldRequest;
import io.sidelock.v1.HoldResponse;
import io.sidelock.v1.InspectServiceGrpc;
import io.sidelock.v1.KeepAliveRequest;
import io.sidelock.v1.KeepAliveResponse;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.LockServiceGrpc;
import io.sidelock.v1.ResignRequest;
import io.sidelock.v1.ResignResponse;
import io.sidelock.v1.UnlockRequest;
import io.sidelock.v1.UnlockResponse;
import java.util.List;
import java.util.Optional;
import java.util.function.BiConsumer;
import java.util.function.Function;

/** The gRPC side of a {@link FakeSidecar}. */
record FakeServices(FakeLocks locks) {
  static List<ServerServiceDefinition> of(FakeLocks locks) {
    var fake = new FakeServices(locks);
    return List.of(
        ServerServiceDefinition.builder(LockServiceGrpc.SERVICE_NAME)
            .addMethod(LockServiceGrpc.getHoldMethod(), fake.streaming(fake::hold))
            .addMethod(LockServiceGrpc.getKeepAliveMethod(), fake.unary(fake::keepAlive))
            .addMethod(LockServiceGrpc.getExtendMethod(), fake.unary(fake::extend))
            .addMethod(LockServiceGrpc.getUnlockMethod(), fake.unary(fake::unlock))
            .build(),
        ServerServiceDefinition.builder(ElectionServiceGrpc.SERVICE_NAME)
            .addMethod(ElectionServiceGrpc.getCampaignMethod(), fake.streaming(fake::campaign))
            .addMethod(ElectionServiceGrpc.getResignMethod(), fake.unary(fake::resign))
            .build(),
        ServerServiceDefinition.builder(InspectServiceGrpc.SERVICE_NAME)
            .addMethod(InspectServiceGrpc.getCheckTokenMethod(), fake.unary(fake::check))
            .build());
  }

  private void hold(HoldRequest request, ServerCallStreamObserver<HoldResponse> stream) {
    stream.setOnCancelHandler(locks.enqueue(request.getLock(), stream));
  }

  private void campaign(
      CampaignRequest request, ServerCallStreamObserver<CampaignResponse> stream) {
    var candidate = request.getCandidate();
    var lock =
        LockRequest.newBuilder()
            .setName(candidate.getName())
            .setRequestId(candidate.getRequestId())
            .setReleaseOnDisconnect(candidate.getReleaseOnDisconnect());
    if (candidate.hasWait()) {
      lock.setWait(candidate.getWait());
    }
    stream.setOnCancelHandler(locks.enqueue(lock.build(), new CampaignStream(stream)));
  }

  private KeepAliveResponse keepAlive(KeepAliveRequest request) {
    var grant = locks.renew(request.getHandle()).orElseThrow(() -> FakeLocks.loss("ended"));
    return KeepAliveResponse.newBuilder().setGrant(grant).build();
  }

  private ExtendResponse extend(ExtendRequest request) {
    var grant = locks.renew(request.getHandle()).orElseThrow(() -> FakeLocks.loss("ended"));
    return ExtendResponse.newBuilder().setGrant(grant).build();
  }

  private UnlockResponse unlock(UnlockRequest request) {
    return UnlockResponse.newBuilder().setWasHeld(locks.unlock(request.getHandle())).build();
  }

  private ResignResponse resign(ResignRequest request) {
    return ResignResponse.newBuilder().setWasHeld(locks.unlock(request.getHandle())).build();
  }

  private CheckTokenResponse check(CheckTokenRequest request) {
    boolean isHeld = locks.token(request.getName()).equals(Optional.of(request.getFencingToken()));
    return CheckTokenResponse.newBuilder().setHeld(isHeld).build();
  }

  private <Q, R> ServerCallHandler<Q, R> unary(Function<Q, R> answer) {
    return streaming(
        (request, stream) -> {
          stream.onNext(answer.apply(request));
          stream.onCompleted();
        });
  }

  private <Q, R> ServerCallHandler<Q, R> streaming(
      BiConsumer<Q, ServerCallStreamObserver<R>> serve) {
    return ServerCalls.asyncServerStreamingCall(
        (request, stream) -> {
          try {
            if (locks.isUnavailable) {
              throw Status.UNAVAILABLE
                  .withDescription("the fake is unavailable")
                  .asRuntimeException();
            }
            serve.accept(request, (ServerCallStreamObserver<R>) stream);
          } catch (StatusRuntimeException error) {
            stream.onError(error);
          }
        });
  }

  private record CampaignStream(StreamObserver<CampaignResponse> stream)
      implements StreamObserver<HoldResponse> {
    @Override
    public void onNext(HoldResponse event) {
      var reply = CampaignResponse.newBuilder();
      stream.onNext(
          (event.hasQueued()
                  ? reply.setQueued(event.getQueued())
                  : reply.setGranted(event.getGranted()))
              .build());
    }

    @Override
    public void onError(Throwable error) {
      stream.onError(error);
    }

    @Override
    public void onCompleted() {
      stream.onCompleted();
    }
  }
}
