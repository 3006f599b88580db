package io.sidelock;

import com.google.protobuf.ByteString;
import io.sidelock.v1.Candidate;
import io.sidelock.v1.Event;
import io.sidelock.v1.Grant;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Release;
import java.time.Duration;
import java.util.UUID;
import java.util.function.Consumer;

/** A call for a lock or a lead, until the app's thread has taken its grant. */
final class Waiting extends Entry {
  private final LockRequest.Builder request;
  // Null unless it is a campaign.
  private final ByteString value;
  private final String owner;
  private final Consumer<Queued> onQueued;
  private final long waitEndsAt;
  private final long patience;

  // Null until the request has been sent.
  private Link firstLink;
  private boolean isQueued;
  private Queued firstQueued;
  private boolean hasToldOfQueue;
  private Grant grant;
  private long deadline;

  Waiting(Session session, String name, ByteString value, Options options) {
    super(session, Kind.WAITING, session.lastId.incrementAndGet());
    // With one id for every attempt, a retry finds the ticket of the one before.
    this.request =
        options.request.toBuilder().setName(name).setRequestId(UUID.randomUUID().toString());
    this.value = value;
    this.owner = options.owner != null ? options.owner : Owner.ofThisThread();
    this.onQueued = options.onQueued;
    if (request.hasWait()) {
      long wait = Time.nanos(request.getWait());
      this.waitEndsAt = Time.now() + wait;
      this.patience = Math.max(Sidecar.GRACE, session.sidecar.shortPatience - wait);
    } else {
      this.waitEndsAt = Time.NEVER;
      this.patience = session.sidecar.patience;
    }
  }

  /** The hold, or null if the call is still in the queue at {@code limit}. */
  Held await(long limit) throws InterruptedException {
    session.lock.lock();
    try {
      while (true) {
        if (firstQueued != null && !hasToldOfQueue) {
          tellOfQueue();
        } else if (isOver) {
          throw failure != null ? failure.copy() : new IllegalStateException("the wait is over");
        } else if (hasFreshGrant()) {
          isOver = true;
          var held = new Held(session, id, request.build(), grant, deadline);
          session.replace(held, deadline);
          return held;
        } else if (limit == Time.NEVER || !isQueued) {
          changed.await();
        } else if (Time.now() < limit) {
          changed.awaitNanos(limit - Time.now());
        } else {
          return null;
        }
      }
    } catch (Throwable anything) {
      end(null);
      throw anything;
    } finally {
      session.lock.unlock();
    }
  }

  @Override
  void send(Link link) {
    if (link.isCongested()) {
      retryOrFail(Link.CONGESTED);
      return;
    }
    grant = null;
    firstLink = firstLink == null ? link : firstLink;
    if (request.hasWait()) {
      request.setWait(Time.toProto(Duration.ofNanos(Math.max(waitEndsAt - Time.now(), 0))));
    }
    var command = command().setOwner(owner);
    link.send(value == null ? command.setLock(request) : command.setCampaign(candidate()));
  }

  @Override
  void hear(Event event) {
    switch (event.getEventCase()) {
      case QUEUED -> {
        isQueued = true;
        firstQueued = firstQueued == null ? Queued.of(event.getQueued()) : firstQueued;
        endOutage();
      }
      case GRANTED -> {
        grant = event.getGranted().getGrant();
        raise(deadline(event.getGranted().getValidity()));
      }
      case VALID -> raise(deadline(event.getValid()));
      case LOST, ERROR -> {
        var verdict = failure(event);
        forgetProgress();
        if (grant == null && !(verdict instanceof UnavailableException)) {
          // It leaves no ticket. A recalled grant does keep its name until it is released.
          firstLink = null;
        }
        retryOrFail(verdict);
      }
      default -> {}
    }
    changed.signalAll();
  }

  @Override
  long review(long now) {
    if (request.hasWait() && now < waitEndsAt) {
      return waitEndsAt;
    }
    // A queue may stand still for any time, so only a ping reveals an outage.
    boolean isPatient = !request.hasWait() && isQueued && grant == null;
    if (hasFreshGrant() || isPatient && session.silentSince() == Time.NEVER) {
      endOutage();
      return Time.NEVER;
    }
    return endure(patience, now);
  }

  @Override
  void streamEnded(SidelockException why) {
    super.streamEnded(why);
    forgetProgress();
    if (!(why instanceof UnavailableException)) {
      end(why);
    }
  }

  /** Leaves the queue, and frees a grant that is here or on its way. */
  @Override
  void leave() {
    if (firstLink == null) {
      session.remove(this);
      return;
    }
    var release = Release.newBuilder().setUnused(true);
    if (grant != null) {
      release.setHandle(grant.getHandle());
    } else if (value == null) {
      release.setLock(request);
    } else {
      release.setCampaign(candidate());
    }
    session.add(new Releasing(session, id, release.build(), firstLink));
  }

  /** A grant that is no longer renewed is not handed out, and the retry may get another. */
  private void forgetProgress() {
    isQueued = false;
    deadline = 0;
  }

  private void raise(long renewed) {
    deadline = Math.max(deadline, renewed);
    if (!hasFreshGrant()) {
      session.ping();
    }
  }

  private boolean hasFreshGrant() {
    return grant != null && deadline - Time.now() > Time.nanos(grant.getValidFor()) / 2;
  }

  private void tellOfQueue() {
    hasToldOfQueue = true;
    session.lock.unlock();
    try {
      onQueued.accept(firstQueued);
    } finally {
      session.lock.lock();
    }
  }

  private Candidate.Builder candidate() {
    var candidate =
        Candidate.newBuilder()
            .setName(request.getName())
            .setValue(value)
            .setRequestId(request.getRequestId())
            .setReleaseOnDisconnect(request.getReleaseOnDisconnect());
    if (request.hasTtl()) {
      candidate.setTtl(request.getTtl());
    }
    return request.hasWait() ? candidate.setWait(request.getWait()) : candidate;
  }
}
