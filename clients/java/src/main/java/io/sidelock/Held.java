package io.sidelock;

import io.sidelock.v1.Abandon;
import io.sidelock.v1.Event;
import io.sidelock.v1.Grant;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Release;
import java.lang.System.Logger.Level;
import java.util.concurrent.CompletableFuture;

/** A grant that the app has. A renewal counts until a loss is declared, and a loss is final. */
final class Held extends Entry {
  private static final long LONGEST_CATCH_UP = 500 * Time.MILLISECOND;

  final LockRequest request;
  final Grant grant;

  private volatile long deadline;

  // Past the deadline, when to stop waiting for renewals that may be in a buffer.
  private long verdictAt = Time.NEVER;
  private long neededUntil = Time.NEVER;
  private boolean isRenewed = true;
  private boolean isReleased;
  // Null until the app listens.
  private CompletableFuture<LostException> lost;

  Held(Session session, long id, LockRequest request, Grant grant, long deadline) {
    super(session, Kind.HELD, id);
    this.request = request;
    this.grant = grant;
    this.deadline = deadline;
  }

  boolean isLive() {
    return !isOver && Time.now() < deadline;
  }

  long nanosLeft() {
    return isOver ? 0 : Math.max(deadline - Time.now(), 0);
  }

  /** Throws unless the hold is live. */
  void check() {
    if (lossOrNull() != null || isOver) {
      throw failure != null ? loss() : new LostException("the hold was closed", "ended");
    }
  }

  /** After a pause, it waits briefly for unread renewals. */
  LostException lossOrNull() {
    if (isLive()) {
      return null;
    }
    session.lock.lock();
    try {
      Time.awaitUninterruptibly(changed, this::nextVerdict);
      return loss();
    } finally {
      session.lock.unlock();
    }
  }

  void tellOfLoss(LossNotice notice) {
    if (failure != null) {
      // No callback is attached yet, so none runs here.
      notice.complete(loss());
    } else {
      lost = lost == null ? new CompletableFuture<>() : lost;
      lost.thenAccept(notice::complete);
    }
  }

  void renewUntil(long moment) {
    neededUntil = moment;
    adjustRenewals();
  }

  /** Also through a closed client: frameworks often close that while its last job still runs. */
  void release() {
    var release = Release.newBuilder().setHandle(grant.getHandle()).build();
    var releasing = new Releasing(session, id, release, null);
    LostException earlier;
    session.lock.lock();
    try {
      earlier = lossOrNull();
      if (isReleased) {
        return;
      }
      isReleased = true;
      isOver = true;
      session.add(releasing);
      releasing.await();
    } finally {
      session.lock.unlock();
    }
    // Throwing would look like "never got the lock" to the caller, whose work is done.
    if (releasing.failure != null && (earlier == null || earlier.reason().equals("closed"))) {
      String warning = "\"{0}\" stays taken until its ttl ends: {1}";
      System.getLogger("io.sidelock")
          .log(Level.WARNING, warning, request.getName(), releasing.failure);
    }
    if (earlier != null || releasing.wasLost) {
      throw earlier != null ? earlier : new LostException("the hold had already ended", "ended");
    }
  }

  void raise(long renewed) {
    if (renewed > Math.max(deadline, Time.now())) {
      deadline = renewed;
      verdictAt = Time.NEVER;
      changed.signalAll();
      adjustRenewals();
    }
  }

  @Override
  void send(Link link) {
    retryAt = Time.NEVER;
    adjustRenewals();
  }

  @Override
  void hear(Event event) {
    switch (event.getEventCase()) {
      case GRANTED -> raise(deadline(event.getGranted().getValidity()));
      case VALID -> raise(deadline(event.getValid()));
      case LOST, ERROR -> {
        isRenewed = false;
        retryOrFail(failure(event));
      }
      default -> {}
    }
  }

  @Override
  long review(long now) {
    if (isOver || now < deadline) {
      return isOver ? Time.NEVER : deadline;
    }
    if (verdictAt == Time.NEVER) {
      // If this comes late, the process was paused, and what arrived meanwhile is still unread.
      verdictAt = Time.now() + Math.min(now - deadline, LONGEST_CATCH_UP);
    } else if (now >= verdictAt) {
      end(new LostException("the hold's validity ran out without a renewal", "expired"));
    }
    return verdictAt;
  }

  @Override
  void streamEnded(SidelockException why) {
    isRenewed = false;
  }

  @Override
  void clientClosed() {
    isRenewed = false;
    end(new LostException("the client was closed", "closed"));
  }

  @Override
  void leave() {
    adjustRenewals();
    super.leave();
    if (failure instanceof LostException loss && loss.reason().equals("recalled")) {
      String warning = "an operator has recalled \"{0}\": stop the work and unlock";
      Background.deliver(
          () -> System.getLogger("io.sidelock").log(Level.WARNING, warning, request.getName()));
    }
    if (lost != null) {
      Background.deliver(() -> lost.complete(loss()));
    }
  }

  private LostException loss() {
    if (failure instanceof LostException known) {
      return known.copy();
    }
    return failure == null ? null : new LostException(failure.getMessage(), "ended");
  }

  /** {@link Time#NEVER} once it is clear whether the hold is live. */
  private long nextVerdict() {
    review(Time.now());
    return isOver ? Time.NEVER : verdictAt;
  }

  /** Once it stops renewing, the sidecar keeps the hold for the validity that it last sent. */
  private void adjustRenewals() {
    Link link = session.openLink();
    boolean isNeeded = !isOver && deadline < neededUntil;
    if (link == null || isReleased || isNeeded == isRenewed) {
      return;
    }
    if (isRenewed) {
      isRenewed = false;
      link.send(command().setAbandon(Abandon.getDefaultInstance()));
    } else if (isLive()) {
      isRenewed = true;
      link.send(command().setResume(grant.getHandle()));
    }
  }
}
