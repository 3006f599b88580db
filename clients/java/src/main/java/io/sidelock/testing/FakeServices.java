package io.sidelock.testing;

import io.grpc.ServerCallHandler;
import io.grpc.ServerServiceDefinition;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import io.sidelock.v1.CheckTokenRequest;
import io.sidelock.v1.CheckTokenResponse;
import io.sidelock.v1.Command;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.ElectionState;
import io.sidelock.v1.Event;
import io.sidelock.v1.InspectServiceGrpc;
import io.sidelock.v1.LeaderRequest;
import io.sidelock.v1.LeaderResponse;
import io.sidelock.v1.ObserveRequest;
import io.sidelock.v1.ObserveResponse;
import io.sidelock.v1.OnceServiceGrpc;
import io.sidelock.v1.PartitionServiceGrpc;
import io.sidelock.v1.ProclaimRequest;
import io.sidelock.v1.ProclaimResponse;
import io.sidelock.v1.SessionServiceGrpc;
import io.sidelock.v1.WatchShareRequest;
import io.sidelock.v1.WatchShareResponse;
import java.util.List;
import java.util.function.BiFunction;
import java.util.function.Function;

/** The gRPC side of a {@link FakeSidecar}. */
record FakeServices(FakeClock clock) {
  List<ServerServiceDefinition> all() {
    var records = new FakeRecords();
    return List.of(
        ServerServiceDefinition.builder(SessionServiceGrpc.SERVICE_NAME)
            .addMethod(
                SessionServiceGrpc.getSessionMethod(),
                ServerCalls.asyncBidiStreamingCall(this::session))
            .build(),
        ServerServiceDefinition.builder(ElectionServiceGrpc.SERVICE_NAME)
            .addMethod(ElectionServiceGrpc.getProclaimMethod(), unary(FakeServices::proclaim))
            .addMethod(ElectionServiceGrpc.getLeaderMethod(), unary(FakeServices::leader))
            .addMethod(
                ElectionServiceGrpc.getObserveMethod(),
                ServerCalls.asyncServerStreamingCall(this::observe))
            .build(),
        ServerServiceDefinition.builder(PartitionServiceGrpc.SERVICE_NAME)
            .addMethod(
                PartitionServiceGrpc.getWatchShareMethod(),
                ServerCalls.asyncServerStreamingCall(this::watchShare))
            .build(),
        ServerServiceDefinition.builder(OnceServiceGrpc.SERVICE_NAME)
            .addMethod(OnceServiceGrpc.getGetRecordMethod(), unary(records::get))
            .addMethod(OnceServiceGrpc.getFinishMethod(), unary(records::finish))
            .build(),
        ServerServiceDefinition.builder(InspectServiceGrpc.SERVICE_NAME)
            .addMethod(InspectServiceGrpc.getCheckTokenMethod(), unary(FakeServices::check))
            .build());
  }

  private StreamObserver<Command> session(StreamObserver<Event> events) {
    // Without a handler, gRPC throws at whoever sends an event after the client has gone.
    ((ServerCallStreamObserver<Event>) events).setOnCancelHandler(() -> {});
    return new FakeSession(clock, events);
  }

  private void observe(ObserveRequest request, StreamObserver<ObserveResponse> states) {
    follow(states, locks -> state(request.getName(), locks));
  }

  private void watchShare(WatchShareRequest request, StreamObserver<WatchShareResponse> shares) {
    follow(shares, locks -> FakeGroups.share(request.getHandle(), locks));
  }

  /** Sends the answer at once and after each change, until it is a refusal. */
  private <R> void follow(StreamObserver<R> stream, Function<FakeLocks, R> answer) {
    clock.run(
        locks -> {
          var watcher =
              new Runnable() {
                private R last;

                @Override
                public void run() {
                  try {
                    R next = answer.apply(locks);
                    if (!next.equals(last)) {
                      last = next;
                      stream.onNext(next);
                    }
                  } catch (Refusal refusal) {
                    clock.watchers.remove(this);
                    stream.onError(refusal.toStatus());
                  }
                }
              };
          ((ServerCallStreamObserver<R>) stream)
              .setOnCancelHandler(() -> clock.run(any -> clock.watchers.remove(watcher)));
          clock.watchers.add(watcher);
        });
  }

  private static ObserveResponse state(String name, FakeLocks locks) {
    Limits.checkName(name);
    var state = ObserveResponse.newBuilder().setState(ElectionState.ELECTION_STATE_UNSURE);
    if (!locks.isUnavailable) {
      locks.queues.leader(name).ifPresent(state::setLeader);
      state.setState(
          state.hasLeader()
              ? ElectionState.ELECTION_STATE_LED
              : ElectionState.ELECTION_STATE_VACANT);
    }
    return state.build();
  }

  private static ProclaimResponse proclaim(ProclaimRequest request, FakeLocks locks) {
    Limits.checkValue(request.getValue());
    locks.requireAvailable();
    Ticket ticket = locks.live(request.getHandle()).ticket;
    if (ticket.value == null) {
      throw Refusal.invalid("handle", "belongs to a lock; pass the handle that Campaign granted");
    }
    ticket.value = request.getValue();
    return ProclaimResponse.getDefaultInstance();
  }

  private static LeaderResponse leader(LeaderRequest request, FakeLocks locks) {
    Limits.checkName(request.getName());
    locks.requireAvailable();
    var reply = LeaderResponse.newBuilder();
    locks.queues.leader(request.getName()).ifPresent(reply::setLeader);
    return reply.build();
  }

  private static CheckTokenResponse check(CheckTokenRequest request, FakeLocks locks) {
    Limits.checkName(request.getName());
    long token = request.getFencingToken();
    if (token < 1) {
      throw Refusal.invalid("fencing_token", "must be positive; pass the token of a grant");
    }
    locks.requireAvailable();
    var holders = locks.queues.holders(request.getName()).stream();
    return CheckTokenResponse.newBuilder()
        .setHeld(holders.anyMatch(it -> it.token == token))
        .build();
  }

  private <Q, R> ServerCallHandler<Q, R> unary(BiFunction<Q, FakeLocks, R> answer) {
    return ServerCalls.asyncUnaryCall(
        (request, reply) -> {
          try {
            reply.onNext(clock.get(locks -> answer.apply(request, locks)));
            reply.onCompleted();
          } catch (Refusal refusal) {
            reply.onError(refusal.toStatus());
          }
        });
  }
}
