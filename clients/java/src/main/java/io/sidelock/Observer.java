package io.sidelock;

import io.sidelock.Exchange.Reply;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.ObserveRequest;
import java.util.function.Consumer;

/** Follows an election on the caller's thread, and reconnects until the client is closed. */
final class Observer {
  private static final int MAX_SILENT_PERIODS = 4;

  private final Sidecar sidecar;
  private final Consumer<Observation> listener;
  private Observation last;

  Observer(Sidecar sidecar, Consumer<Observation> listener) {
    this.sidecar = sidecar;
    this.listener = listener;
  }

  void observe(String name) throws InterruptedException {
    var request = ObserveRequest.newBuilder().setName(name).build();
    while (true) {
      var stream = sidecar.start(ElectionServiceGrpc.getObserveMethod(), request, Observation::of);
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
      if (sidecar.isClosed()) {
        return;
      }
      sidecar.reconnect();
      Thread.sleep(Sidecar.RETRY_PAUSE / Time.MILLISECOND);
    }
  }

  /** Reports the states on one stream, and returns why it ended. */
  private SidelockException follow(Exchange<Observation> stream) throws InterruptedException {
    for (int silentPeriods = 0; silentPeriods < MAX_SILENT_PERIODS; ) {
      Reply<Observation> reply = stream.next(Time.now() + Sidecar.PROBE_PERIOD);
      if (reply == null) {
        silentPeriods = sidecar.isAnswering() ? 0 : silentPeriods + 1;
      } else if (reply.message() == null) {
        return reply.error();
      } else {
        silentPeriods = 0;
        report(reply.message());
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
