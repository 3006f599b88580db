package io.sidelock.testing;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.protobuf.Any;
import com.google.protobuf.Timestamp;
import com.google.rpc.Code;
import com.google.rpc.ErrorInfo;
import io.grpc.Status;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.StreamObserver;
import io.sidelock.v1.Grant;
import io.sidelock.v1.HoldResponse;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Queued;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;

/** The queues of a {@link FakeSidecar}. A hold's handle is its token. */
final class FakeLocks {
  private static final long VALID_SECONDS = Duration.ofDays(365).toSeconds();

  private record Ticket(
      String name, String requestId, long token, StreamObserver<HoldResponse> stream) {}

  volatile boolean isUnavailable;

  private final Set<String> busy = new HashSet<>();
  private final List<Ticket> waiters = new ArrayList<>();
  private final List<Ticket> holders = new ArrayList<>();
  // As large as a real token, so that a test shows a column or a type that is too narrow.
  private long lastToken = 1_900_000_000_000_000L;

  /** Returns what to run if the caller hangs up. */
  synchronized Runnable enqueue(LockRequest request, StreamObserver<HoldResponse> stream) {
    var ticket = new Ticket(request.getName(), request.getRequestId(), ++lastToken, stream);
    // A client withdraws a grant that crossed its cancellation by asking again.
    holders.removeIf(earlier -> earlier.requestId.equals(ticket.requestId));
    waiters.add(ticket);
    advance(ticket.name);
    if (waiters.contains(ticket)) {
      var wait = Duration.ofSeconds(request.getWait().getSeconds(), request.getWait().getNanos());
      if (request.hasWait() && wait.isZero()) {
        refuse(ticket);
      } else {
        var queued = Queued.newBuilder().setName(ticket.name).setAhead(1).setHolder("fake");
        stream.onNext(HoldResponse.newBuilder().setQueued(queued).build());
        if (request.hasWait()) {
          CompletableFuture.delayedExecutor(NANOSECONDS.convert(wait), NANOSECONDS, Runnable::run)
              .execute(() -> refuse(ticket));
        }
      }
    }
    return () -> hangUp(ticket, request.getReleaseOnDisconnect());
  }

  synchronized Optional<Grant> renew(String handle) {
    return byHandle(handle).map(FakeLocks::grant);
  }

  synchronized boolean unlock(String handle) {
    Optional<Ticket> holder = byHandle(handle);
    holder.ifPresent(ticket -> ticket.stream.onCompleted());
    holder.ifPresent(this::remove);
    return holder.isPresent();
  }

  synchronized void lose(String name, String cause) {
    Ticket holder =
        first(holders, it -> it.name.equals(name))
            .orElseThrow(() -> new IllegalStateException("no client holds \"" + name + "\""));
    holder.stream.onError(loss(cause));
    remove(holder);
  }

  synchronized void setBusy(String name, boolean isBusy) {
    if (isBusy) {
      busy.add(name);
    } else {
      busy.remove(name);
      advance(name);
    }
  }

  synchronized Optional<Long> token(String name) {
    return first(holders, it -> it.name.equals(name)).map(Ticket::token);
  }

  static RuntimeException loss(String cause) {
    var info = ErrorInfo.newBuilder().setReason("LOCK_LOST").putMetadata("cause", cause);
    return StatusProto.toStatusRuntimeException(
        com.google.rpc.Status.newBuilder()
            .setCode(Code.FAILED_PRECONDITION_VALUE)
            .setMessage("the lock is lost: " + cause)
            .addDetails(Any.pack(info.build()))
            .build());
  }

  private synchronized void refuse(Ticket ticket) {
    if (waiters.remove(ticket)) {
      var status = Status.ABORTED.withDescription("\"" + ticket.name + "\" is held by \"fake\"");
      ticket.stream.onError(status.asRuntimeException());
    }
  }

  private synchronized void hangUp(Ticket ticket, boolean releases) {
    if (releases || waiters.contains(ticket)) {
      remove(ticket);
    }
  }

  private void remove(Ticket ticket) {
    waiters.remove(ticket);
    holders.remove(ticket);
    advance(ticket.name);
  }

  private void advance(String name) {
    Ticket next = first(waiters, it -> it.name.equals(name)).orElse(null);
    if (next != null && !busy.contains(name) && token(name).isEmpty()) {
      waiters.remove(next);
      holders.add(next);
      next.stream.onNext(HoldResponse.newBuilder().setGranted(grant(next)).build());
    }
  }

  private Optional<Ticket> byHandle(String handle) {
    return first(holders, it -> handle.equals(Long.toString(it.token)));
  }

  private static Optional<Ticket> first(List<Ticket> tickets, Predicate<Ticket> test) {
    return tickets.stream().filter(test).findFirst();
  }

  private static Grant grant(Ticket ticket) {
    Instant end = Instant.now().plusSeconds(VALID_SECONDS);
    return Grant.newBuilder()
        .setHandle(Long.toString(ticket.token))
        .setFencingToken(ticket.token)
        .setValidFor(com.google.protobuf.Duration.newBuilder().setSeconds(VALID_SECONDS))
        .setExpireTime(
            Timestamp.newBuilder().setSeconds(end.getEpochSecond()).setNanos(end.getNano()))
        .build();
  }
}
