package io.sidelock;

import io.sidelock.v1.Event;
import io.sidelock.v1.Release;

/** An unlock, or the end of a call that failed or was cancelled. */
final class Releasing extends Entry {
  boolean wasLost;

  private final Release release;
  // The first stream that carried the request. Null for a hold.
  private final Link firstLink;
  private int attempts;

  Releasing(Session session, long id, Release release, Link firstLink) {
    super(session, Kind.RELEASING, id);
    this.release = release;
    this.firstLink = firstLink;
  }

  /** With the session's lock held. An interrupt is kept for later. */
  void await() {
    while (!isOver) {
      changed.awaitUninterruptibly();
    }
  }

  @Override
  void send(Link link) {
    // To find a request costs a trip to etcd, and its own stream knows it by the id.
    boolean isKnown = attempts++ == 0 && link == firstLink && !release.hasHandle();
    link.send(command().setRelease(isKnown ? release.toBuilder().clearTarget().build() : release));
  }

  @Override
  void hear(Event event) {
    if (event.getReleased().hasError()) {
      retryOrFail(SidelockException.of(event.getReleased().getError()));
    } else if (event.hasReleased()) {
      // On a retry, it may be the earlier attempt that freed the lock.
      wasLost = attempts == 1 && !event.getReleased().getWasHeld();
      end(null);
    }
  }

  @Override
  long review(long now) {
    return endure(session.sidecar.shortPatience, now);
  }

  @Override
  void clientClosed() {}
}
