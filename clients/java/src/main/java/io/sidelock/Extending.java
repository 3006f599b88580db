package io.sidelock;

import io.sidelock.v1.Event;
import io.sidelock.v1.ExtendRequest;

/** A call that gives a hold new durations. */
final class Extending extends Entry {
  private final Held held;
  private final ExtendRequest request;

  private Extending(Held held, ExtendRequest request) {
    super(held.session, Kind.EXTENDING, held.session.lastId.incrementAndGet());
    this.held = held;
    this.request = request;
  }

  static void run(Held held, ExtendRequest.Builder durations) throws InterruptedException {
    var call = new Extending(held, durations.setHandle(held.grant.getHandle()).build());
    held.session.lock.lock();
    try {
      held.check();
      held.session.add(call);
      while (!call.isOver) {
        call.changed.await();
      }
    } finally {
      held.session.remove(call);
      held.session.lock.unlock();
    }
    held.check();
    if (call.failure != null) {
      throw call.failure.copy();
    }
  }

  @Override
  void send(Link link) {
    if (link.isCongested()) {
      retryOrFail(Link.CONGESTED);
    } else if (held.isLive()) {
      link.send(command().setExtend(request));
    } else {
      retryOrFail(Sidecar.silence());
    }
  }

  @Override
  void hear(Event event) {
    switch (event.getEventCase()) {
      case VALID -> {
        held.raise(deadline(event.getValid()));
        end(null);
      }
      case LOST -> {
        held.end(failure(event));
        end(null);
      }
      case ERROR -> retryOrFail(failure(event));
      default -> {}
    }
  }

  @Override
  long review(long now) {
    if (held.isOver) {
      end(null);
      return Time.NEVER;
    }
    return endure(session.sidecar.patience, now);
  }
}
