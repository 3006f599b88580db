package io.sidelock.testing;

import com.google.protobuf.ByteString;
import com.google.protobuf.Duration;
import io.grpc.stub.StreamObserver;
import io.sidelock.testing.Ticket.Claim;
import io.sidelock.v1.Candidate;
import io.sidelock.v1.Command;
import io.sidelock.v1.Event;
import io.sidelock.v1.Grant;
import io.sidelock.v1.Granted;
import io.sidelock.v1.Guard;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Pong;
import io.sidelock.v1.Queued;
import io.sidelock.v1.Release;
import io.sidelock.v1.Released;
import io.sidelock.v1.Validity;
import java.util.List;
import java.util.Optional;

/** The fake's end of one client's stream. */
final class FakeSession implements StreamObserver<Command> {
  private final FakeClock clock;
  private final StreamObserver<Event> events;
  private long seq;
  private long readAt;
  private boolean hasEnded;

  FakeSession(FakeClock clock, StreamObserver<Event> events) {
    this.clock = clock;
    this.events = events;
  }

  @Override
  public void onNext(Command command) {
    clock.run(
        locks -> {
          seq = command.getSeq();
          readAt = System.nanoTime();
          try {
            apply(command, locks);
          } catch (Refusal refusal) {
            failed(command.getId(), refusal);
          }
        });
  }

  @Override
  public void onError(Throwable broken) {
    clock.run(
        locks -> {
          hasEnded = true;
          locks.queues.claims(it -> it.session == this && it.isRenewed).forEach(locks::detach);
        });
  }

  @Override
  public void onCompleted() {
    onError(null);
    events.onCompleted();
  }

  void queued(long id, Queued blocker) {
    send(id, Event.newBuilder().setQueued(blocker));
  }

  void granted(Claim claim, long validFor) {
    Ticket ticket = claim.ticket;
    var grant =
        Grant.newBuilder()
            .setHandle(claim.handle)
            .setFencingToken(ticket.token)
            .setValidFor(duration(validFor));
    if (ticket.request.getGuard()) {
      var keys = ticket.names.stream().map(name -> "sidelock/" + name + "/" + ticket.token);
      grant.setGuard(Guard.newBuilder().addAllKeys(keys.toList()).setCreateRevision(ticket.token));
    }
    var granted = Granted.newBuilder().setGrant(grant).setValidity(validity(validFor));
    send(claim.id, Event.newBuilder().setGranted(granted));
  }

  void valid(long id, long validFor) {
    send(id, Event.newBuilder().setValid(validity(validFor)));
  }

  void failed(long id, Refusal refusal) {
    var event = Event.newBuilder();
    boolean isLoss = refusal.failure.getReason().equals("LOCK_LOST");
    send(id, isLoss ? event.setLost(refusal.failure) : event.setError(refusal.failure));
  }

  private void apply(Command command, FakeLocks locks) {
    long id = command.getId();
    switch (command.getActionCase()) {
      case LOCK -> lock(command, command.getLock(), null, locks);
      case CAMPAIGN ->
          lock(command, request(command.getCampaign()), command.getCampaign().getValue(), locks);
      case RESUME -> locks.attach(locks.live(command.getResume()), this, id);
      case EXTEND -> {
        Limits.check(command.getExtend());
        valid(id, locks.extend(command.getExtend()));
      }
      case RELEASE ->
          send(id, Event.newBuilder().setReleased(release(id, command.getRelease(), locks)));
      case PING -> send(0, Event.newBuilder().setPong(Pong.getDefaultInstance()));
      case ABANDON -> open(id, locks).forEach(locks::detach);
      default -> throw Refusal.invalid("action", "is missing");
    }
  }

  private void lock(Command command, LockRequest request, ByteString value, FakeLocks locks) {
    Limits.check(request);
    Limits.checkValue(command.getCampaign().getValue());
    Limits.atMost("owner", command.getOwnerBytes(), 256);
    var asked = request.getPartitions() == 0 ? request : FakeGroups.membership(request);
    locks.lock(this, command.getId(), asked, value, command.getOwner());
  }

  private Released.Builder release(long id, Release release, FakeLocks locks) {
    if (locks.isUnavailable) {
      open(id, locks).forEach(locks::detach);
      return Released.newBuilder().setError(Refusal.unavailable().failure);
    }
    String requestId = release.getLock().getRequestId() + release.getCampaign().getRequestId();
    Optional<Claim> claim =
        open(id, locks).stream()
            .findFirst()
            .or(() -> locks.byHandle(release.getHandle()))
            .or(() -> locks.byRequest(requestId));
    claim.ifPresent(it -> locks.unlock(it, release.getUnused() || !release.hasHandle()));
    locks.acknowledgeRecall(release.getHandle());
    return Released.newBuilder().setWasHeld(claim.filter(it -> it.ticket.isGranted).isPresent());
  }

  private List<Claim> open(long id, FakeLocks locks) {
    return locks.queues.claims(it -> it.session == this && it.id == id && it.isRenewed);
  }

  private Validity.Builder validity(long validFor) {
    long sinceRead = System.nanoTime() - readAt;
    return Validity.newBuilder().setSeq(seq).setValidFor(duration(sinceRead + validFor));
  }

  private void send(long id, Event.Builder event) {
    if (!hasEnded) {
      events.onNext(event.setId(id).build());
    }
  }

  private static Duration.Builder duration(long nanos) {
    var span = java.time.Duration.ofNanos(nanos);
    return Duration.newBuilder().setSeconds(span.getSeconds()).setNanos(span.getNano());
  }

  private static LockRequest request(Candidate candidate) {
    var request =
        LockRequest.newBuilder()
            .setName(candidate.getName())
            .setRequestId(candidate.getRequestId())
            .setReleaseOnDisconnect(candidate.getReleaseOnDisconnect());
    if (candidate.hasTtl()) {
      request.setTtl(candidate.getTtl());
    }
    return (candidate.hasWait() ? request.setWait(candidate.getWait()) : request).build();
  }
}
