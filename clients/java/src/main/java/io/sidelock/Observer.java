package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.sidelock.Exchange.Reply;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.Event;
import io.sidelock.v1.ObserveRequest;
import io.sidelock.v1.ObserveResponse;
import java.util.function.Consumer;

/**
 * Follows an election on the caller's thread, and reconnects until the client is closed.
 *
 * <p>It has a call of its own. It is an entry only to keep the session's pings going, without which
 * a frozen sidecar would look like a lasting leader.
 */
final class Observer extends Entry {
  private static final long PERIOD = Time.SECOND;
  private static final int MAX_SILENT_PERIODS = 3;

  private final Consumer<Observation> listener;
  private Observation last;

  Observer(Session session, Consumer<Observation> listener) {
    super(session, Kind.OBSERVING, session.lastId.incrementAndGet());
    this.listener = listener;
  }

  void observe(String name) throws InterruptedException {
    var request = ObserveRequest.newBuilder().setName(name).build();
    session.locked(
        () -> {
          if (!session.sidecar.isClosed()) {
            session.add(this);
          }
        });
    try {
      keepFollowing(request);
    } finally {
      session.locked(this::leave);
    }
  }

  @Override
  void send(Link link) {
    session.ping();
  }

  @Override
  void hear(Event event) {}

  @Override
  long review(long now) {
    return Time.NEVER;
  }

  @Override
  void streamEnded(SidelockException why) {
    if (!(why instanceof UnavailableException)) {
      end(why);
    }
  }

  private void keepFollowing(ObserveRequest request) throws InterruptedException {
    Sidecar sidecar = session.sidecar;
    while (!sidecar.isClosed()) {
      var stream = sidecar.start(ElectionServiceGrpc.getObserveMethod(), request);
      SidelockException error;
      try {
        error = follow(stream);
      } finally {
        stream.cancel();
      }
      if (!(error instanceof UnavailableException)) {
        throw error;
      }
      report(Observation.UNSURE);
      sidecar.reconnect();
      NANOSECONDS.sleep(Sidecar.RETRY_PAUSE);
    }
    report(Observation.UNSURE);
  }

  /** Reports the states on one stream, and returns why it ended. */
  private SidelockException follow(Exchange<ObserveResponse> stream) throws InterruptedException {
    // Counted in periods, so that a pause of this process is not held against the sidecar.
    for (int silentPeriods = 0; silentPeriods < MAX_SILENT_PERIODS; ) {
      Reply<ObserveResponse> reply = stream.next(PERIOD);
      if (failure != null) {
        return failure.copy();
      } else if (reply == null) {
        boolean isSilent = session.silentSince() < Time.now() - PERIOD / 2;
        silentPeriods = isSilent && !Startup.isUnderWay() ? silentPeriods + 1 : 0;
      } else if (reply.message() == null) {
        return reply.error();
      } else {
        silentPeriods = 0;
        report(Observation.of(reply.message()));
      }
    }
    return Sidecar.silence();
  }

  private void report(Observation next) {
    if (!next.equals(last)) {
      last = next;
      listener.accept(next);
    }
  }
}
